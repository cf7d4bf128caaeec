// Package breakpoint decides at which frames the proxies pause an instance. It does no I/O and reads no clock.
package breakpoint

import (
	"github.com/samber/lo"

	"slices"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/history"
)

// Spec says where to pause.
type Spec struct {
	Point inject.Point
	// Instance is the process to pause, at the point's occurrence of its statement. If it is "", any occurrence in any
	// instance matches, except in an instance that has hit another breakpoint of the Set.
	Instance string
	// RequireErrorInjection restricts the match to steps that can be turned into an error.
	RequireErrorInjection bool
	// WidenAfter, if positive, is the number of points after which any step of the same store matches (an ack for an
	// ack, another step otherwise), because a load may never take a path of the baseline run again.
	WidenAfter int
}

// Breakpoint is the state of one Spec.
type Breakpoint struct {
	Spec
	// Hit is set once a frame has matched. Step is that frame's step, updated when its reply arrives.
	Hit  bool
	Step history.Entry
	// PointsSeen counts the injection points that were offered before the hit.
	PointsSeen int

	occurrences int
	awaitedID   int // the step whose reply is to be paused
}

// Set holds any number of breakpoints. The zero Set is empty. Its caller serializes all access, to the breakpoints too.
type Set struct{ breakpoints []*Breakpoint }

// Add sets a breakpoint.
func (s *Set) Add(spec Spec) *Breakpoint {
	added := &Breakpoint{Spec: spec}
	s.breakpoints = append(s.breakpoints, added)
	return added
}

// Remove deletes a breakpoint.
func (s *Set) Remove(removed *Breakpoint) { s.breakpoints = lo.Without(s.breakpoints, removed) }

// Count returns the numbers of breakpoints that have not been hit and that have.
func (s *Set) Count() (pending, hit int) {
	hit = lo.CountBy(s.breakpoints, func(b *Breakpoint) bool { return b.Hit })
	return len(s.breakpoints) - hit, hit
}

// HasHit reports whether an instance has hit one of the breakpoints.
func (s *Set) HasHit(instance string) bool {
	return slices.ContainsFunc(s.breakpoints, func(b *Breakpoint) bool { return b.Hit && b.Step.Instance == instance })
}

// Match offers a step's request, or its reply if after is set, to the breakpoints. It returns the one that is hit,
// or nil. A frame hits at most one breakpoint, the earliest added, but counts as an occurrence for all.
func (s *Set) Match(step history.Entry, after bool) (hit *Breakpoint) {
	isPaused := s.HasHit(step.Instance)
	for _, b := range s.breakpoints {
		var matches bool
		switch {
		case b.Hit && b.Step.ID == step.ID:
			b.Step = step
		case b.Hit:
		case b.Instance != "":
			matches = b.matchOccurrence(step, after)
		case !isPaused && !step.NeedsResend:
			matches = b.matchAny(step, after)
		}
		if matches && hit == nil {
			b.Hit, b.Step, hit = true, step, b
		}
	}
	return hit
}

func (b *Breakpoint) matchOccurrence(step history.Entry, after bool) bool {
	switch {
	case step.Instance != b.Instance || step.Statement != b.Point.Statement:
		return false
	case after && step.NeedsResend:
		b.occurrences-- // the client sends the same step again
		return false
	case after && !step.Polled:
		return step.ID == b.awaitedID
	}
	// A request counts when it arrives, but a poll only when its reply shows that it found work.
	b.occurrences++
	if b.occurrences != b.Point.Occurrence {
		return false
	}
	if b.Point.After {
		b.awaitedID = step.ID
	}
	return after || !b.Point.After
}

func (b *Breakpoint) matchAny(step history.Entry, after bool) bool {
	b.PointsSeen++
	switch {
	case after != b.Point.After || b.RequireErrorInjection && !step.CanInjectError:
		return false
	case b.WidenAfter > 0 && b.PointsSeen > b.WidenAfter:
		return step.Store == b.Point.Store && step.IsAck() == b.Point.IsAck()
	}
	return step.Statement == b.Point.Statement
}
