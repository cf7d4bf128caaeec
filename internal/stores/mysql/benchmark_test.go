package mysql

import (
	"testing"

	"github.com/mqdup/mqdup/internal/stores/storetest"
)

func BenchmarkStore(b *testing.B) {
	storetest.RunBenchmarks(b, Driver(), storetest.Workload{
		Setup: storetest.RepeatForTables("CREATE TABLE %s (id bigint AUTO_INCREMENT PRIMARY KEY, ref varchar(20) UNIQUE, "+
			"cents bigint, at datetime DEFAULT now());") +
			"INSERT INTO t0 (ref, cents) VALUES ('ada', 1), ('bob', 2); INSERT INTO t1 (ref) VALUES ('tea');",
		Seed: `INSERT INTO t9 (ref, cents) WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999)
			SELECT concat(a.n, '-', b.n), a.n FROM s a, s b WHERE b.n < 100;`,
		Trial: "UPDATE t0 SET cents = cents + 1; INSERT INTO t2 (ref) VALUES ('o-1'); INSERT INTO t3 (ref) VALUES ('m-1');",
	})
}
