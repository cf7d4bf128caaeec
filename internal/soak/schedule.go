package soak

import (
	"math/rand/v2"
	"slices"

	"github.com/mqdup/mqdup/inject"
)

const (
	// One fault in overlapOneIn is injected together with the one before it.
	overlapOneIn = 4
	// A fault gets one more share of each round for every pointsPerShare trials, up to maxShares.
	pointsPerShare, maxShares = 3, 3
)

// plannedFault is a trial whose fault is yet to be injected under load.
type plannedFault struct {
	inject.Trial
	overlaps bool
	random   float64 // from 0 to 1, for the fault's own choices
}

// faultGroup is one fault's trials. Each is used once before any is used again, the likeliest to fail first,
// so that even a short soak visits every injection point.
type faultGroup struct {
	trials    []inject.Trial
	usedCount int
}

// faultSchedule yields the same faults at the same points, in the same order, for the same seed.
type faultSchedule struct {
	random    *rand.Rand
	groups    []*faultGroup // each once for each of its shares
	usedCount int
}

// newFaultSchedule schedules the trials that `run` would make, and returns a skipped trial for each fault that has none
// that can be injected under load.
func newFaultSchedule(faults []inject.Fault, handler inject.HandlerProfile, load Load) (schedule *faultSchedule, skipped []inject.Trial) {
	schedule = &faultSchedule{random: rand.New(rand.NewPCG(load.Seed, 0))} //nolint:gosec // must be reproducible, not secret
	for _, fault := range faults {
		var trials []inject.Trial
		skipReason := "soak does not inject it; `mqdup run` does"
		for i, planned := range fault.Plan(handler) {
			switch {
			case planned.SkipReason != "" && i == 0:
				skipReason = planned.SkipReason
			case planned.SkipReason != "":
			case slices.Contains(planned.Requires, inject.Handover) && load.Instances == 1:
				skipReason = "it needs two instances"
			case planned.Inject != nil:
				trials = append(trials, planned)
			}
		}
		if len(trials) == 0 {
			skipped = append(skipped, inject.Trial{ID: string(fault.Name), Fault: fault.Name, SkipReason: skipReason})
		} else {
			schedule.addGroup(fault, trials)
		}
	}
	return schedule, skipped
}

func (s *faultSchedule) addGroup(fault inject.Fault, trials []inject.Trial) {
	shuffle(s.random, trials)
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(trials, func(a, b inject.Trial) int { return rank[a.LikelyToFail] - rank[b.LikelyToFail] })
	shares := 1
	if trials[0].Point != nil && !fault.LowWeight {
		shares = min(1+len(trials)/pointsPerShare, maxShares)
	}
	s.groups = append(s.groups, slices.Repeat([]*faultGroup{{trials: trials}}, shares)...)
}

func (s *faultSchedule) takeNext() plannedFault {
	index := s.usedCount % len(s.groups)
	if index == 0 {
		shuffle(s.random, s.groups)
	}
	group := s.groups[index]
	fault := plannedFault{Trial: group.trials[group.usedCount%len(group.trials)]}
	fault.overlaps, fault.random = s.random.IntN(overlapOneIn) == 0 && s.usedCount > 0, s.random.Float64()
	s.usedCount++
	group.usedCount++
	return fault
}

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}
