package mongodb

import (
	"strings"
	"testing"

	"github.com/mqdup/mqdup/internal/stores/storetest"
)

func BenchmarkStore(b *testing.B) {
	const createIndex = `{"createIndexes": %q, "indexes": [{"key": {"ref": 1}, "name": "ref", "unique": true, "sparse": true}]}`
	storetest.RunBenchmarks(b, Driver(), storetest.Workload{
		Setup: storetest.RepeatForTables(createIndex) +
			`{"insert": "t0", "documents": [{"ref": "ada", "cents": 1}, {"ref": "bob", "cents": 2}]} ` +
			`{"insert": "t1", "documents": [{"ref": "tea"}]}`,
		Seed: `{"insert": "t9", "documents": [` + strings.Repeat(`{"cents": 1},`, 99_999) + `{"cents": 1}]}`,
		Trial: `{"update": "t0", "updates": [{"q": {}, "u": {"$inc": {"cents": 1}}, "multi": true}]}
			{"insert": "t2", "documents": [{"ref": "o-1"}]} {"insert": "t3", "documents": [{"ref": "m-1"}]}`,
	})
}
