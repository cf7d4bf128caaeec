// Package drivers registers the broker and store drivers. It is the only package that names a type of server.
package drivers

import (
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/kafka"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/httpapi"
	"github.com/mqdup/mqdup/internal/stores/mongodb"
	"github.com/mqdup/mqdup/internal/stores/mysql"
	"github.com/mqdup/mqdup/internal/stores/postgres"
	"github.com/mqdup/mqdup/internal/stores/redis"
)

// Brokers returns the broker drivers by their type in a scenario.
func Brokers() map[string]brokers.Driver {
	return map[string]brokers.Driver{
		"rabbitmq": rabbitmq.Driver(),
		"kafka":    kafka.Driver(),
	}
}

// Stores returns the store drivers by type. Output queues and topics have none, since the broker serves them.
func Stores() map[string]stores.Driver {
	return map[string]stores.Driver{
		"postgres": postgres.Driver(),
		"mysql":    mysql.Driver(),
		"mongodb":  mongodb.Driver(),
		"redis":    redis.Driver(),
		"http":     httpapi.Driver(),
	}
}

// Specs returns the launch spec of every type of server, at its default version.
func Specs() map[string]launch.Spec {
	return lo.Assign(
		lo.MapValues(Brokers(), func(driver brokers.Driver, _ string) launch.Spec { return driver.Spec("", 0) }),
		lo.MapValues(Stores(), func(driver stores.Driver, _ string) launch.Spec { return driver.Spec("") }),
	)
}
