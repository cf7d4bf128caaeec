package postgres

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/mqdup/mqdup/internal/protocol/protocoltest"
	"github.com/mqdup/mqdup/internal/stores/storetest"
)

func BenchmarkStore(b *testing.B) {
	storetest.RunBenchmarks(b, Driver(), storetest.Workload{
		Setup: storetest.RepeatForTables("CREATE TABLE %s (id bigserial PRIMARY KEY, ref text UNIQUE, cents bigint, "+
			"at timestamptz DEFAULT now());") +
			"INSERT INTO t0 (ref, cents) VALUES ('ada', 1), ('bob', 2); INSERT INTO t1 (ref) VALUES ('tea');",
		Seed:  "INSERT INTO t9 (ref, cents) SELECT 'r' || n, n FROM generate_series(1, 100000) n;",
		Trial: "UPDATE t0 SET cents = cents + 1; INSERT INTO t2 (ref) VALUES ('o-1'); INSERT INTO t3 (ref) VALUES ('m-1');",
	})
}

// BenchmarkDecoder decodes one statement and its reply, in each of the forms that clients use.
func BenchmarkDecoder(b *testing.B) {
	const insert = "INSERT INTO orders (order_id, account, cents) VALUES ($1, $2, $3)"
	parse := encodeMessages(nil, &pgproto3.Parse{Query: insert})
	execute := encodeMessages(nil, &pgproto3.Bind{Parameters: [][]byte{[]byte("o-1"), []byte("ada"), []byte("100")}},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{})
	executeReply := encodeMessages(nil, &pgproto3.BindComplete{}, &pgproto3.NoData{},
		newCommandComplete("INSERT 0 1"), newReadyForQuery('I'))
	for _, c := range []struct {
		name           string
		request, reply []byte
	}{
		{"prepared", execute, executeReply},
		{"unnamed", append(parse, execute...), append(encodeMessages(nil, &pgproto3.ParseComplete{}), executeReply...)},
		{"simple", encodeMessages(nil, &pgproto3.Query{String: "commit"}),
			encodeMessages(nil, newCommandComplete("COMMIT"), newReadyForQuery('I'))},
	} {
		b.Run(c.name, func(b *testing.B) {
			d, source := newStartedDecoder(), new(bytes.Reader)
			r := bufio.NewReader(source)
			decodeFrame := func(read protocoltest.ReadFunc, input []byte) {
				source.Reset(input)
				if frame, err := read(r); err != nil || len(frame.Bytes) != len(input) {
					b.Fatalf("the frame has %d bytes, expected %d; error: %v", len(frame.Bytes), len(input), err)
				}
			}
			decodeFrame(d.ReadRequest, encodeMessages(bytes.Clone(parse), &pgproto3.Sync{}))
			decodeFrame(d.ReadReply, encodeMessages(nil, &pgproto3.ParseComplete{}, newReadyForQuery('I')))
			b.ReportAllocs()
			for b.Loop() {
				decodeFrame(d.ReadRequest, c.request)
				decodeFrame(d.ReadReply, c.reply)
			}
		})
	}
}
