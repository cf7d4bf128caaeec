// Package sqlstore contains the server administration code that the PostgreSQL and MySQL drivers share.
package sqlstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/mqdup/mqdup/scenarios"
)

const (
	// DefaultName is the user, password and database that a consumer receives if the scenario does not set them.
	DefaultName = "mqdup"
	// RequestTimeout limits an invariant's query and each cleanup operation.
	RequestTimeout = 30 * time.Second
	// MaxFrameBytes limits a decoder's buffer. A longer sequence of messages is forwarded in several frames,
	// and only this many bytes of a longer message are decoded.
	MaxFrameBytes = 1 << 20
)

// GenerateName returns a random name for a database or an account.
func GenerateName() string { return "mqdup_" + strings.ToLower(rand.Text()[:12]) }

// BuildAddress returns the address of a proxy on host and port, with the credentials and database in config or their defaults.
func BuildAddress(config scenarios.Server, host, port, scheme, query string) scenarios.Address {
	address := scenarios.Address{
		Host: host, Port: port, Database: cmp.Or(config.Database, DefaultName),
		User: cmp.Or(config.User, DefaultName), Password: cmp.Or(config.Password, DefaultName),
	}
	u := url.URL{Scheme: scheme, Host: net.JoinHostPort(host, port), Path: "/" + address.Database, RawQuery: query}
	address.JDBC = "jdbc:" + u.String()
	u.User = url.UserPassword(address.User, address.Password)
	address.URL = u.String()
	return address
}

// TerminateSessions calls terminate every millisecond until it finds no session or fails. Its context ends after RequestTimeout.
func TerminateSessions(ctx context.Context, terminate func(context.Context) (sessionCount int, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	for ticks := time.Tick(time.Millisecond); ; <-ticks {
		sessionCount, err := terminate(ctx)
		if err != nil || sessionCount == 0 {
			return WrapError(err, "terminating sessions")
		}
	}
}

// WrapError prefixes err with a formatted description of the operation. It returns nil if err is nil.
func WrapError(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}

// WrapReadError prefixes the error of a read, if any, with the store's name, and explains a lock timeout.
func WrapReadError(err error, storeName string, isLockTimeout bool) error {
	if isLockTimeout {
		err = WrapError(err, "the consumer holds an exclusive lock in a transaction or session that it has left open")
	}
	return WrapError(err, "store %s", storeName)
}
