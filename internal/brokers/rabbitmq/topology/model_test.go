package topology

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/scenarios"
)

// fakeProvisioner records its calls.
type fakeProvisioner struct{ calls []string }

func (p *fakeProvisioner) recordCall(call string) error {
	p.calls = append(p.calls, call)
	return nil
}

func (p *fakeProvisioner) CreateQueue(name string, _ Declaration) error {
	return p.recordCall("create " + name)
}
func (p *fakeProvisioner) CreateExchange(name string, _ Declaration) error {
	return p.recordCall("create " + name)
}
func (p *fakeProvisioner) CreateBinding(b *Binding) error   { return p.recordCall("bind " + b.Target) }
func (p *fakeProvisioner) DeleteQueue(name string) error    { return p.recordCall("delete " + name) }
func (p *fakeProvisioner) DeleteExchange(name string) error { return p.recordCall("delete " + name) }

func newTestModel(broker scenarios.Broker) (*Model, *fakeProvisioner) {
	provisioner := new(fakeProvisioner)
	return New(brokers.Topology{Broker: broker}, provisioner, func() {}), provisioner
}

func declareQueue(t *testing.T, m *Model, name string, args amqp.Table) (keepImplicit bool) {
	t.Helper()
	keepImplicit, err := m.DeclareQueue(&protocol.Peer{Instance: "A"}, name, Declaration{Durable: true, Args: args})
	if err != nil {
		t.Fatal(err)
	}
	return keepImplicit
}

func TestNameIsGeneratedOnlyIfRandomAndNotInTheScenario(t *testing.T) {
	m, _ := newTestModel(scenarios.Broker{Input: "orders-3f9a12bc"})
	for name, expected := range map[string]bool{
		"worker_3f9a12bc": true, "0B1E0C52-9D3A-4F6E-8A21-5C4D3E2F1A0B": true, "audit.1798900000000": true,
		"orders-3f9a12bc": false, "orders.v2": false, "orders.retry.3600000": false, "feedback.decade": false,
	} {
		if actual := m.IsGeneratedName(name); actual != expected {
			t.Errorf("IsGeneratedName(%q): actual %v, expected %v", name, actual, expected)
		}
	}
}

func TestConflictingDeclarationReplacesOnlyAnUnusedImplicitQueue(t *testing.T) {
	m, provisioner := newTestModel(scenarios.Broker{Input: "orders"})
	if err := m.PrepareInput(m.GetDestination(scenarios.Envelope{})); err != nil {
		t.Fatal(err)
	}
	if err := m.EnsureQueue("audit"); err != nil {
		t.Fatal(err)
	}
	for name, expected := range map[string]bool{"orders": true, "audit": false} {
		if actual := declareQueue(t, m, name, amqp.Table{"x-max-length": 5}); actual != expected {
			t.Errorf("keepImplicit for queue %s: actual %v, expected %v", name, actual, expected)
		}
	}
	requireNames(t, "provisioner calls", provisioner.calls, "create orders", "create audit", "delete audit")
}

func TestDeadLetterRouteIsCreatedOnDemand(t *testing.T) {
	m, provisioner := newTestModel(scenarios.Broker{Input: "orders", DeadLetter: "dead"})
	requireNames(t, "provisioner calls before the first message", provisioner.calls)
	if err := m.PrepareInput(m.GetDestination(scenarios.Envelope{})); err != nil {
		t.Fatal(err)
	}
	requireNames(t, "provisioner calls", provisioner.calls, "create orders", "create "+DeadLetterExchange, "create dead", "bind dead")
	requireNames(t, "dead-letter route", m.RouteDeadLetter("orders", "orders"), "dead")
}
