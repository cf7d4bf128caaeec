package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http/httptest"

	"github.com/Shopify/toxiproxy/v2"
	toxiclient "github.com/Shopify/toxiproxy/v2/client"
	"github.com/rs/zerolog"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/stores/postgres"
	"github.com/mqdup/mqdup/scenarios"
)

const roundCount = 7

// measureProxyOverhead measures the inbox example's throughput over four routes to the same RabbitMQ and PostgreSQL.
func measureProxyOverhead(ctx context.Context) error {
	host, err := launch.NewHost(launch.Auto)
	if err != nil {
		return err
	}
	defer host.Close()
	broker, err := openRabbitMQ(ctx, host)
	if err != nil {
		return err
	}
	db, err := openPostgres(ctx, host)
	if err != nil {
		return err
	}
	api := httptest.NewServer(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()).Routes())
	defer api.Close()
	toxiproxyServer, err := proxy.StartToxiproxy()
	if err != nil {
		return err
	}
	defer toxiproxyServer.Close()
	proxies := proxy.NewSet(toxiproxyServer, "127.0.0.1", "127.0.0.1", func(protocol.Event) *proxy.Pause { return nil })
	defer proxies.Close()

	routes := [4]route{{}, {}, {}, {}}
	for name, target := range map[string]protocol.Target{"broker": broker, "db": db} {
		toxiproxyAlone, err := toxiclient.NewClient(api.URL).CreateProxy(name, "127.0.0.1:0", target.Upstream(0))
		if err != nil {
			return err
		}
		proxyAddresses, err := proxies.Listen("A", name, target)
		if err != nil {
			return err
		}
		relay, err := startRelay(target.Upstream(0))
		if err != nil {
			return err
		}
		defer relay.Close()
		routes[0][name] = target.Upstream(0)
		routes[1][name] = relay.Addr().String()
		routes[2][name] = toxiproxyAlone.Listen
		routes[3][name] = proxyAddresses[0]
	}
	var rates [len(routes)][]float64
	for range roundCount {
		for i, r := range routes {
			rate, err := r.measureThroughput(ctx)
			if err != nil {
				return err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	directRate, relayRate := computeMedian(rates[0]), computeMedian(rates[1])
	toxiproxyRate, mqdupRate := computeMedian(rates[2]), computeMedian(rates[3])
	fmt.Printf("Messages per second: %.0f direct, %.0f through a plain TCP relay, %.0f through Toxiproxy alone, %.0f through mqdup.\n",
		directRate, relayRate, toxiproxyRate, mqdupRate)
	fmt.Printf("mqdup reaches %.2f of the direct throughput (the relay: %.2f), and takes %+.0f%% time compared with Toxiproxy alone.\n",
		mqdupRate/directRate, relayRate/directRate, 100*(toxiproxyRate/mqdupRate-1))
	return nil
}

// startRelay starts a TCP relay that only copies bytes, which is the minimum overhead of any proxy.
func startRelay(upstream string) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	copyAndClose := func(destination, source net.Conn) {
		_, _ = io.Copy(destination, source)
		_ = destination.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", upstream); err == nil {
				go copyAndClose(server, client)
				go copyAndClose(client, server)
			}
		}
	}()
	return listener, nil
}

func openRabbitMQ(ctx context.Context, host *launch.Host) (protocol.Target, error) {
	driver := rabbitmq.Driver()
	cluster, err := host.StartCluster(ctx, driver.Spec("", 1))
	if err != nil {
		return nil, err
	}
	server, err := driver.Connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return server.Open(ctx, brokers.Topology{Broker: scenarios.Broker{Input: queueName}})
}

func openPostgres(ctx context.Context, host *launch.Host) (protocol.Target, error) {
	driver := postgres.Driver()
	cluster, err := host.StartCluster(ctx, driver.Spec(""))
	if err != nil {
		return nil, err
	}
	server, err := driver.Connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return server.Open(ctx, scenarios.Store{Name: "db"}, nil)
}
