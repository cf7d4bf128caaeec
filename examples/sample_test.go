package examples_test

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/mqdup/mqdup/reports"
)

var sampleFlag = flag.String("sample", "", "the seed that selects the sampled trials (default: the commit hash, or else the date)")

// getSampleSeed returns -sample if set, otherwise the hash of HEAD, otherwise (outside a Git checkout) the UTC date.
func getSampleSeed(t *testing.T) string {
	if *sampleFlag != "" {
		return *sampleFlag
	}
	hash, err := exec.CommandContext(t.Context(), "git", "rev-parse", "HEAD").Output()
	if err != nil {
		return time.Now().UTC().Format(time.DateOnly)
	}
	return strings.TrimSpace(string(hash))
}

// chooseIndex returns an index in [0, count) that depends only on the arguments. The scenarios of one entry get
// consecutive indexes, so that together they cover as many different trials as possible.
func chooseIndex(seed, entryName string, scenarioIndex, count int) int {
	hash := sha256.Sum256([]byte(seed + "\x00" + entryName))
	first := int(binary.BigEndian.Uint64(hash[:]) % uint64(count))
	return (first + scenarioIndex) % count
}

// chooseShard returns the shard of a sampled correct consumer's trials that seed selects.
func (e entry) chooseShard(seed string, scenarioIndex int) reports.Shard {
	return reports.Shard{Index: chooseIndex(seed, e.Name, scenarioIndex, e.Sample) + 1, Count: e.Sample}
}

// chooseFailingFault returns the fault in a sampled faulty consumer's Fails that seed selects.
func (e entry) chooseFailingFault(seed string, scenarioIndex int) string {
	faults := e.failingFaults()
	return faults[chooseIndex(seed, e.Name, scenarioIndex, len(faults))]
}

func TestEveryShardAndFailingFaultCanBeChosen(t *testing.T) {
	const commitCount = 500
	for _, e := range loadCatalogue(t) {
		if e.Sample == 0 {
			continue
		}
		for scenarioIndex, path := range e.Scenarios {
			shards, faults := map[reports.Shard]bool{}, map[string]bool{}
			for commit := range commitCount {
				seed := fmt.Sprintf("%040x", commit)
				if e.Correct {
					shards[e.chooseShard(seed, scenarioIndex)] = true
				} else {
					faults[e.chooseFailingFault(seed, scenarioIndex)] = true
				}
			}
			for index := 1; e.Correct && index <= e.Sample; index++ {
				if !shards[reports.Shard{Index: index, Count: e.Sample}] {
					t.Errorf("%s: none of %d seeds chose shard %d/%d", path, commitCount, index, e.Sample)
				}
			}
			if len(faults) != len(e.Fails) {
				t.Errorf("%s: %d seeds chose the faults %v, expected all of %v", path, commitCount, faults, e.failingFaults())
			}
		}
	}
}

func TestScenariosOfOneEntryGetDifferentShards(t *testing.T) {
	e := entry{Name: "right-lock", Correct: true, Sample: 3}
	first, second := e.chooseShard("seed", 0), e.chooseShard("seed", 1)
	if first == second {
		t.Errorf("scenarios 0 and 1 both got shard %s", first)
	}
}
