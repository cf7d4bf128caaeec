package redis

import (
	"testing"

	"github.com/mqdup/mqdup/internal/stores/storetest"
)

func BenchmarkStore(b *testing.B) {
	storetest.RunBenchmarks(b, Driver(), storetest.Workload{
		Setup: storetest.RepeatForTables("HSET %s ada 1 bob 2\n"),
		Seed:  `EVAL "for n = 1, 100000 do redis.call('SET', 'r:' .. n, n) end" 0`,
		Trial: "HINCRBY t0 ada 1\nSET done:m-1 1 EX 600",
	})
}
