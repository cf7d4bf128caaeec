// Package proxytest runs a real proxy for a target, for driver tests.
package proxytest

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
)

// ServerName is the name under which the target's events are reported.
const ServerName = "server"

const waitTimeout = time.Minute

// Proxy is a proxy that records every event and can pause one frame.
type Proxy struct {
	*proxy.Set
	t      testing.TB
	target protocol.Target

	mu      sync.Mutex
	events  []protocol.Event
	changed chan struct{}
	match   func(protocol.Event) bool
	pause   *proxy.Pause
}

// New returns a recording proxy that is closed when the test ends.
func New(t testing.TB, target protocol.Target) *Proxy {
	t.Helper()
	toxiproxy, err := proxy.StartToxiproxy()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(toxiproxy.Close)
	p := &Proxy{t: t, target: target, changed: make(chan struct{})}
	p.Set = proxy.NewSet(toxiproxy, "127.0.0.1", "127.0.0.1", p.recordEvent)
	t.Cleanup(p.Close)
	return p
}

// OpenInstance opens a proxy for instance and returns the address of each endpoint.
func (p *Proxy) OpenInstance(instance string) []string {
	p.t.Helper()
	addresses, err := p.Listen(instance, ServerName, p.target)
	if err != nil {
		p.t.Fatal(err)
	}
	return addresses
}

// PauseNext pauses the frame of the next Requested or Answered event that matches. The Pause may be resolved in advance.
func (p *Proxy) PauseNext(match func(protocol.Event) bool) *proxy.Pause {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.match, p.pause = match, proxy.NewPause()
	return p.pause
}

// ListEvents returns the recorded events of the given kind.
func (p *Proxy) ListEvents(kind protocol.EventKind) []protocol.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e protocol.Event) bool { return e.Kind != kind })
}

// WaitForEvent returns the first event, past or future, that matches.
func (p *Proxy) WaitForEvent(description string, match func(protocol.Event) bool) protocol.Event {
	p.t.Helper()
	timeout := time.After(waitTimeout)
	for {
		p.mu.Lock()
		events, changed := p.events, p.changed
		p.mu.Unlock()
		if i := slices.IndexFunc(events, match); i >= 0 {
			return events[i]
		}
		select {
		case <-changed:
		case <-timeout:
			p.t.Fatalf("timed out after %v waiting for %s; decode errors: %v", waitTimeout, description, p.ListEvents(protocol.DecodeFailed))
		}
	}
}

func (p *Proxy) recordEvent(e protocol.Event) *proxy.Pause {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.BrokerEvent.Body = bytes.Clone(e.BrokerEvent.Body)
	p.events = append(p.events, e)
	close(p.changed)
	p.changed = make(chan struct{})
	if p.match == nil || (e.Kind != protocol.Requested && e.Kind != protocol.Answered) || !p.match(e) {
		return nil
	}
	p.match = nil
	return p.pause
}
