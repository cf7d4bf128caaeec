package resources

import (
	"testing"
	"testing/fstest"
)

func TestHeadroomRespectsTheCgroupLimit(t *testing.T) {
	for name, test := range map[string]struct {
		limit, statistics string
		expected          bool
	}{
		"no cgroup":            {"", "", true},
		"no limit":             {"max\n", "anon 9000000000\n", true},
		"mostly cache":         {"4294967296\n", "anon 1000000000\nfile 3200000000\n", true},
		"nearly full":          {"4294967296\n", "anon 3500000000\nfile 0\n", false},
		"small and unused":     {"1073741824\n", "anon 100000000\n", true},
		"one page above limit": {"1073741824\n", "anon 1073745920\n", false},
	} {
		cgroup := fstest.MapFS{"memory.max": {Data: []byte(test.limit)}, "memory.stat": {Data: []byte(test.statistics)}}
		if actual := cgroupHasHeadroom(cgroup); actual != test.expected {
			t.Errorf("%s: cgroupHasHeadroom = %t, expected %t", name, actual, test.expected)
		}
	}
}
