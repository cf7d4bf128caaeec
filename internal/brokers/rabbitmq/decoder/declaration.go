package decoder

import (
	"cmp"
	"slices"

	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/codec"
	"github.com/mqdup/mqdup/internal/brokers/rabbitmq/topology"
)

// forwardAsPassive sets the passive flag of a declaration, so that the broker accepts the existing queue or exchange.
func (cmd command) forwardAsPassive(flagsOffset int) {
	args := slices.Clone(cmd.RawArgs)
	args[flagsOffset] |= 1
	cmd.result.Bytes = cmd.EncodeWithArgs(args)
}

func (ch *channel) handleQueueDeclare(cmd command) error {
	cmd.args.ReadUint[uint16]() // reserved
	name := cmd.args.ReadShortString()
	flagsOffset := cmd.argsOffset()
	flags := cmd.args.ReadFlags()
	passive, noWait, v := flags[0], flags[4], ch.vhost
	declaration := topology.Declaration{Durable: flags[1], Exclusive: flags[2], AutoDelete: flags[3], Args: cmd.args.ReadTable()}
	declaration.HasGeneratedName = v.IsGeneratedName(name)
	switch {
	case cmd.args.Err != nil:
		return cmd.args.Err
	case passive:
		return v.EnsureQueue(name)
	case declaration.Args["x-queue-type"] == "stream":
		return errStream
	}
	keepImplicit, err := v.DeclareQueue(&ch.conn.peer, name, declaration)
	if err != nil {
		return err
	}
	if keepImplicit {
		cmd.forwardAsPassive(flagsOffset)
		if q := v.Queues[name]; q.ReceivedInput && q.ConflictsWith(declaration) {
			v.warnOnce(cmd, name, "was declared after messages arrived, so it ran as a plain durable queue; declare it before consuming")
		}
	}
	if name != "" {
		ch.lastQueue = name
	}
	if noWait {
		return nil
	}
	return ch.expectReply(cmd, false, func(reply command) error {
		if name == "" {
			name, declaration.HasGeneratedName = reply.args.ReadShortString(), true
			ch.lastQueue = name
			if _, err := v.DeclareQueue(&ch.conn.peer, name, declaration); err != nil {
				return err
			}
		}
		if q := v.Queues[name]; q != nil {
			q.Unconfirmed = false
		}
		return v.RestoreBindings()
	})
}

func (ch *channel) handleExchangeDeclare(cmd command) error {
	cmd.args.ReadUint[uint16]() // reserved
	name, exchangeType := cmd.args.ReadShortString(), cmd.args.ReadShortString()
	flagsOffset := cmd.argsOffset()
	flags := cmd.args.ReadFlags()
	passive, noWait := flags[0], flags[4]
	declaration := topology.Declaration{ExchangeType: exchangeType, Durable: flags[1], AutoDelete: flags[2], Internal: flags[3]}
	declaration.Args = cmd.args.ReadTable()
	if cmd.args.Err != nil {
		return cmd.args.Err
	}
	if passive {
		return ch.vhost.EnsureExchange(name, "topic")
	}
	keepImplicit, err := ch.vhost.DeclareExchange(name, declaration)
	if keepImplicit {
		cmd.forwardAsPassive(flagsOffset)
	}
	if err != nil || noWait {
		return err
	}
	return ch.expectReply(cmd, false, func(command) error {
		if e := ch.vhost.Exchanges[name]; e != nil {
			e.Unconfirmed = false
		}
		return ch.vhost.RestoreBindings()
	})
}

// handleBinding handles bind and unbind for both queues and exchanges, whose arguments are almost identical.
func (ch *channel) handleBinding(cmd command) error {
	b := &topology.Binding{
		Target: ch.readQueueName(cmd), Source: cmd.args.ReadShortString(), Key: cmd.args.ReadShortString(),
		ToExchange: cmd.Method == codec.ExchangeBind || cmd.Method == codec.ExchangeUnbind, Exists: true,
	}
	noWait := cmd.Method != codec.QueueUnbind && cmd.args.ReadFlags()[0]
	b.Args = cmd.args.ReadTable()
	if cmd.args.Err != nil || b.Source == "" {
		return cmd.args.Err
	}
	if cmd.Method == codec.QueueUnbind || cmd.Method == codec.ExchangeUnbind {
		ch.vhost.RemoveBindings(b.Equal)
		return nil
	}
	if err := ch.vhost.EnsureEndpoints(b); err != nil {
		return err
	}
	return ch.expectReply(cmd, noWait, func(command) error {
		ch.vhost.AddBinding(b)
		ch.vhost.EverBound[b.Source] = true
		return nil
	})
}

func (ch *channel) handlePurge(cmd command) error {
	name := ch.readQueueName(cmd)
	if q := ch.vhost.Queues[name]; q != nil {
		q.ExpectedCount = 0
	}
	return ch.vhost.EnsureQueue(name)
}

func (ch *channel) handleDelete(cmd command) error {
	name, flags := ch.readQueueName(cmd), cmd.args.ReadFlags()
	noWait, markDeleted := flags[2], ch.vhost.MarkQueueDeleted
	if cmd.Method == codec.ExchangeDelete {
		noWait, markDeleted = flags[1], ch.vhost.MarkExchangeDeleted
	}
	return ch.expectReply(cmd, noWait, func(command) error {
		markDeleted(name)
		return nil
	})
}

// readQueueName reads the reserved field and the queue name with which many methods begin.
func (ch *channel) readQueueName(cmd command) string {
	cmd.args.ReadUint[uint16]()
	return cmp.Or(cmd.args.ReadShortString(), ch.lastQueue)
}
