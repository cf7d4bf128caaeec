package admin

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startFake starts a one-node kfake cluster with the topic topups.
func startFake(t *testing.T) (*kfake.Cluster, *Client) {
	t.Helper()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "topups"))
	requireNoError(t, err)
	t.Cleanup(fake.Close)
	client, err := NewClient(kgo.SeedBrokers(fake.ListenAddrs()...))
	requireNoError(t, err)
	t.Cleanup(client.Close)
	return fake, client
}

func readValues(t *testing.T, client *Client, options ReadOptions) (values []string) {
	t.Helper()
	collect := func(record *kgo.Record) { values = append(values, string(record.Value)) }
	requireNoError(t, client.ReadCommitted(t.Context(), "topups", 0, options, collect))
	return values
}

func TestRetryStopsOnlyForPermanentErrors(t *testing.T) {
	for attemptErr, expected := range map[error]time.Duration{
		kerr.InvalidTopicException:  0,
		kgo.ErrClientClosed:         0,
		kerr.LeaderNotAvailable:     requestTimeout,
		kerr.ConcurrentTransactions: requestTimeout,
		io.EOF:                      requestTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := Retry(t.Context(), "testing", func(context.Context) error { return attemptErr })
			if actual := time.Since(start); !errors.Is(err, attemptErr) || actual != expected {
				t.Errorf("expected %v after %v, actual %v after %v", attemptErr, expected, err, actual)
			}
		})
	}
}

func TestCreateTopicWaitsForFencedNode(t *testing.T) {
	for _, rejection := range []*kerr.Error{kerr.InvalidReplicationFactor, kerr.InvalidReplicaAssignment} {
		fake, client := startFake(t)
		var rejected atomic.Bool
		fake.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			rejected.Store(true)
			response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
			response.Topics = []kmsg.CreateTopicsResponseTopic{{ErrorCode: rejection.Code}}
			return response, nil, true
		})
		topic, err := client.CreateTopic(t.Context(), "receipts", 2, 1, AnyLeader)
		requireNoError(t, err)
		if !rejected.Load() || len(topic.Partitions) != 2 {
			t.Errorf("%s: rejected is %t, and the topic has %d of 2 partitions",
				rejection.Message, rejected.Load(), len(topic.Partitions))
		}
	}
}

func TestAppendSplitsLargeInput(t *testing.T) {
	_, client := startFake(t)
	large, oversized := &kgo.Record{Value: make([]byte, maxBatchBytes/3)}, &kgo.Record{Value: make([]byte, maxBatchBytes+1)}
	producer := Producer{Client: client}
	var actual []int64
	confirm := func(end int64) { actual = append(actual, end) }
	requireNoError(t, producer.Append(t.Context(), "topups", 0, []*kgo.Record{large, large, large, oversized}, confirm))
	if expected := []int64{2, 3, 4}; !slices.Equal(actual, expected) {
		t.Errorf("confirmed end offsets: expected %v, actual %v", expected, actual)
	}
}

func TestResentBatchIsWrittenOnce(t *testing.T) {
	_, client := startFake(t)
	producer := Producer{Client: client}
	batch, err := producer.EncodeBatch(t.Context(), "topups", 0, []*kgo.Record{{Value: []byte("once")}})
	requireNoError(t, err)
	for range 2 {
		requireNoError(t, client.SendBatchOnce(t.Context(), "topups", 0, batch))
	}
	if actual := readValues(t, client, ReadOptions{To: math.MaxInt64}); !slices.Equal(actual, []string{"once"}) {
		t.Errorf("expected one record, actual %q", actual)
	}
}

func TestReadCommittedResolvesTransactions(t *testing.T) {
	_, client := startFake(t)
	aborted, ignore := &kgo.Record{Topic: "topups", Value: []byte("aborted")}, func(int64) {}
	requireNoError(t, client.ProduceAborted(t.Context(), "tx-1", aborted, ignore, ignore))

	transactional, err := kgo.NewClient(slices.Concat(client.options, []kgo.Opt{kgo.TransactionalID("tx-2")})...)
	requireNoError(t, err)
	defer transactional.Close()
	requireNoError(t, transactional.BeginTransaction())
	open := &kgo.Record{Topic: "topups", Value: []byte("open")}
	requireNoError(t, transactional.ProduceSync(t.Context(), open).FirstErr())

	producer := Producer{Client: client}
	requireNoError(t, producer.Append(t.Context(), "topups", 0, []*kgo.Record{{Value: []byte("plain")}}, ignore))

	committedWrites := map[int64]int64{open.ProducerID: open.Offset}
	for name, test := range map[string]struct {
		options  ReadOptions
		expected []string
	}{
		"open transaction":      {ReadOptions{To: math.MaxInt64}, []string{"plain"}},
		"commit without marker": {ReadOptions{To: math.MaxInt64, CommittedWrites: committedWrites}, []string{"plain", "open"}},
		"upper bound":           {ReadOptions{To: open.Offset + 1, CommittedWrites: committedWrites}, []string{"open"}},
	} {
		if actual := readValues(t, client, test.options); !slices.Equal(actual, test.expected) {
			t.Errorf("%s: expected %q, actual %q", name, test.expected, actual)
		}
	}
}
