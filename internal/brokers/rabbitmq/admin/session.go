package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mqdup/mqdup/internal/brokers"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
)

// Connection is an AMQP connection that a context can cancel, which the client library does not support.
type Connection struct {
	*amqp.Connection
	socket net.Conn
}

// Dial connects to vhost at addr as the administrator.
func Dial(ctx context.Context, addr, vhost string) (*Connection, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Connection{socket: socket}
	err = c.RunCancellable(ctx, func() (err error) {
		c.Connection, err = amqp.Open(socket, amqp.Config{SASL: []amqp.Authentication{Login}, Vhost: vhost, Locale: "en_US"})
		return err
	})
	if err != nil {
		c.closeSocket()
		return nil, err
	}
	return c, nil
}

// RunCancellable calls operation, and closes the socket if ctx is done before it returns.
func (c *Connection) RunCancellable(ctx context.Context, operation func() error) error {
	defer context.AfterFunc(ctx, c.closeSocket)()
	err := operation()
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("waiting for RabbitMQ: %w", context.Cause(ctx))
	}
	return err
}

// OpenConfirmChannel opens a channel in confirm mode.
func (c *Connection) OpenConfirmChannel(ctx context.Context) (ch *amqp.Channel, err error) {
	err = c.RunCancellable(ctx, func() (err error) {
		if ch, err = c.Channel(); err != nil {
			return err
		}
		return ch.Confirm(false)
	})
	return ch, err
}

func (c *Connection) closeSocket() { _ = c.socket.Close() }

// Close attempts a graceful close for one second, then closes the socket.
func (c *Connection) Close() {
	_ = c.CloseDeadline(time.Now().Add(time.Second))
	c.closeSocket()
}

// Session is a pool of confirm-mode channels to one virtual host. It reconnects on demand, and is safe for concurrent use.
type Session struct {
	Cluster *brokers.Cluster
	Vhost   string

	mu           sync.Mutex
	conn         *Connection
	node         int   // the cluster's active node when conn was opened
	killCount    int64 // the cluster's KillCount when conn was opened
	idleChannels []*amqp.Channel
}

// UseChannel gives operation exclusive use of a channel. If ctx is done first, the connection is closed.
func (s *Session) UseChannel(ctx context.Context, operation func(*amqp.Channel) error) error {
	conn, ch, err := s.acquireChannel(ctx)
	if err != nil {
		return err
	}
	err = conn.RunCancellable(ctx, func() error { return operation(ch) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn == s.conn && ctx.Err() != nil {
		s.discardConnection()
	} else if conn == s.conn && !ch.IsClosed() {
		s.idleChannels = append(s.idleChannels, ch)
	}
	return err
}

// SendRequest is UseChannel limited to RequestTimeout.
func (s *Session) SendRequest(ctx context.Context, request func(*amqp.Channel) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return s.UseChannel(ctx, request)
}

func (s *Session) acquireChannel(ctx context.Context) (conn *Connection, ch *amqp.Channel, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	node, killCount := s.Cluster.ActiveNode(), s.Cluster.KillCount.Load()
	if s.conn == nil || s.conn.IsClosed() || s.node != node || s.killCount != killCount {
		s.discardConnection()
		if s.conn, err = Dial(ctx, s.Cluster.Nodes[node].Addr("client"), s.Vhost); err != nil {
			return nil, nil, fmt.Errorf("connecting to RabbitMQ: %w", err)
		}
		s.node, s.killCount = node, killCount
	}
	if last := len(s.idleChannels) - 1; last >= 0 {
		ch, s.idleChannels = s.idleChannels[last], s.idleChannels[:last]
		return s.conn, ch, nil
	}
	ch, err = s.conn.OpenConfirmChannel(ctx)
	return s.conn, ch, err
}

func (s *Session) discardConnection() {
	if s.conn != nil {
		s.conn.closeSocket()
	}
	s.conn, s.idleChannels = nil, nil
}

// Close closes the session's connection, if it has one.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		s.conn.Close()
	}
	s.discardConnection()
}

// HasReplyCode reports whether err is an error from the broker with this AMQP reply code.
func HasReplyCode(err error, code int) bool {
	brokerErr, ok := errors.AsType[*amqp.Error](err)
	return ok && brokerErr.Code == code
}

// changeTopology sends one request for a topology.Provisioner method. Decoders call those methods, and have no context.
func (s *Session) changeTopology(request func(*amqp.Channel) error) error {
	node, killCount := s.Cluster.ActiveNode(), s.Cluster.KillCount.Load()
	err := s.SendRequest(context.Background(), request)
	if err != nil && (s.Cluster.Killed[node].Load() || s.Cluster.KillCount.Load() != killCount) {
		return topology.ErrNodeKilled
	}
	return err
}

// CreateQueue declares a non-exclusive queue.
func (s *Session) CreateQueue(name string, d topology.Declaration) error {
	return s.changeTopology(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, d.Durable, d.AutoDelete, false, false, d.Args)
		return err
	})
}

// CreateExchange declares an exchange.
func (s *Session) CreateExchange(name string, d topology.Declaration) error {
	return s.changeTopology(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(name, d.ExchangeType, d.Durable, d.AutoDelete, d.Internal, false, d.Args)
	})
}

// CreateBinding binds a queue or an exchange.
func (s *Session) CreateBinding(b *topology.Binding) error {
	return s.changeTopology(func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeBind(b.Target, b.Key, b.Source, false, b.Args)
		}
		return ch.QueueBind(b.Target, b.Key, b.Source, false, b.Args)
	})
}

// DeleteQueue deletes a queue, even if it has messages or consumers.
func (s *Session) DeleteQueue(name string) error {
	return s.changeTopology(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	})
}

// DeleteExchange deletes an exchange, even if it has bindings.
func (s *Session) DeleteExchange(name string) error {
	return s.changeTopology(func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}
