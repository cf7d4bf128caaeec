package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/testenv"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// testTimeout is shorter than every client's session timeout, so a test that depends on a session expiring fails.
const testTimeout = 40 * time.Second

func startBroker(t testing.TB, runtime launch.Runtime, dedicatedNodes int) brokers.Server {
	t.Helper()
	driver := Driver()
	server, err := driver.Connect(t.Context(), testenv.StartCluster(t, runtime, driver.Spec("", dedicatedNodes)))
	requireNoError(t, err)
	t.Cleanup(server.Close)
	return server
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t testing.TB, name string, actual []T, expected ...T) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Fatalf("%s: expected %v, actual %v", name, expected, actual)
	}
}

// harness is one namespace behind a proxy. The input topic is topups and the output topic is receipts.
type harness struct {
	*proxytest.Proxy
	t         *testing.T
	ctx       context.Context
	namespace brokers.Namespace
}

func newHarness(t *testing.T, server brokers.Server, overrides ...func(*brokers.Topology)) *harness {
	t.Helper()
	topology := brokers.Topology{
		Broker:  scenarios.Broker{Input: "topups", Partitions: 1},
		Outputs: []scenarios.Store{{Name: "out", Output: "receipts"}},
	}
	for _, override := range overrides {
		override(&topology)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	opened, err := server.Open(ctx, topology)
	requireNoError(t, err)
	t.Cleanup(opened.Close)
	requireNoError(t, opened.Reset(ctx))
	h := &harness{Proxy: proxytest.New(t, opened), t: t, ctx: ctx, namespace: opened}
	t.Cleanup(func() {
		for _, event := range h.ListEvents(protocol.DecodeFailed) {
			t.Errorf("decoding failed: %v", event.Err)
		}
	})
	return h
}

func newMessage(id string) scenarios.Envelope {
	return scenarios.Envelope{Name: id, ID: id, Body: []byte("body of " + id)}
}

func (h *harness) publishMessages(ids ...string) {
	h.t.Helper()
	for _, id := range ids {
		requireNoError(h.t, h.namespace.Publish(h.ctx, newMessage(id)))
	}
}

func (h *harness) waitForBrokerEvent(instance string, kind protocol.BrokerEventKind, copyID string) protocol.BrokerEvent {
	h.t.Helper()
	return h.WaitForEvent(fmt.Sprintf("broker event %d for copy %q from %s", kind, copyID, instance), func(e protocol.Event) bool {
		return e.Kind == protocol.BrokerEventSeen && e.Instance == instance &&
			e.BrokerEvent.Kind == kind && e.BrokerEvent.CopyID == copyID
	}).BrokerEvent
}

// listBrokerEvents returns "instance copyID" for each broker event of the given kind.
func (h *harness) listBrokerEvents(kind protocol.BrokerEventKind) (texts []string) {
	for _, e := range h.ListEvents(protocol.BrokerEventSeen) {
		if e.BrokerEvent.Kind == kind {
			texts = append(texts, e.Instance+" "+e.BrokerEvent.CopyID)
		}
	}
	return texts
}

// listSteps returns "store label [copyIDs]" for each call that can be a step.
func (h *harness) listSteps() (texts []string) {
	for _, e := range h.ListEvents(protocol.Requested) {
		if e.Call.Kind != protocol.Subscribe {
			texts = append(texts, fmt.Sprint(e.Store(), " ", e.Call.Label, " ", e.Call.CopyIDs))
		}
	}
	return texts
}

func (h *harness) pauseNextCall(kind protocol.CallKind) *proxy.Pause {
	return h.PauseNext(func(e protocol.Event) bool { return e.Kind == protocol.Requested && e.Call.Kind == kind })
}

func (h *harness) waitForCall(instance string, event protocol.EventKind, kind protocol.CallKind) protocol.Event {
	h.t.Helper()
	return h.WaitForEvent(fmt.Sprintf("event %d of a call of kind %d from %s", event, kind, instance), func(e protocol.Event) bool {
		return e.Instance == instance && e.Kind == event && e.Call.Kind == kind
	})
}

func (h *harness) requireBacklog(expected int) {
	h.t.Helper()
	actual, err := h.namespace.CountWaiting(h.ctx)
	requireNoError(h.t, err)
	requireEqual(h.t, "backlog", []int{actual}, expected)
}

func (h *harness) readOutput() (bodies []string) {
	h.t.Helper()
	var contents snapshot.Snapshot
	requireNoError(h.t, h.namespace.Snapshot(h.ctx, &contents))
	for _, row := range contents.Tables[0].Rows {
		bodies = append(bodies, row[3])
	}
	return bodies
}

// crashInstance blocks an instance's traffic, so that its client cannot leave the group, and evicts it.
func (h *harness) crashInstance(instance string) {
	h.t.Helper()
	h.BlockTraffic(instance, proxytest.ServerName)
	requireNoError(h.t, h.namespace.Evict(h.ctx, instance, true))
}

// newClient starts a franz-go client. The cleanup closes it without waiting for the broker, which may be unreachable.
func (h *harness) newClient(instance string, options ...kgo.Opt) *kgo.Client {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.ctx)
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(h.OpenInstance(instance)...), kgo.WithContext(ctx), kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}, options...)...)
	requireNoError(h.t, err)
	h.t.Cleanup(func() {
		cancel()
		client.Close()
	})
	return client
}

func withGroup(group string, extra ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics("topups"), kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), kgo.HeartbeatInterval(100 * time.Millisecond),
	}, extra...)
}

func withStartOffset(offset int64) kgo.Opt {
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"topups": {0: kgo.NewOffset().At(offset)}})
}

// pollRecords returns the next count records.
func (h *harness) pollRecords(client *kgo.Client, count int) (records []*kgo.Record) {
	h.t.Helper()
	for len(records) < count {
		fetches := client.PollRecords(h.ctx, count-len(records))
		requireNoError(h.t, h.ctx.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// runInBackground runs a client's loop until the test ends.
func (h *harness) runInBackground(loop func(context.Context) error) {
	ctx, cancel := context.WithCancel(h.ctx)
	var done sync.WaitGroup
	done.Go(func() {
		if err := loop(ctx); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			h.t.Errorf("consumer: %v", err)
		}
	})
	h.t.Cleanup(func() {
		cancel()
		h.Close()
		done.Wait()
	})
}
