package transport

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// consumeTransactionally runs one transaction for each record. After an error, the next session's producer has the same
// transactional id, which aborts any open transaction, and it resumes from the committed offset.
func (c Consumer) consumeTransactionally(stop context.Context) error {
	id := inputName + "-" + strconv.Itoa(os.Getpid())
	session, err := kgo.NewGroupTransactSession(append(c.groupOptions(), kgo.TransactionalID(id))...)
	if err != nil {
		return err
	}
	defer session.Close()

	for stop.Err() == nil {
		for _, record := range extractRecords(stop, session.PollRecords(stop, 1)) {
			if err := c.transformRecord(context.WithoutCancel(stop), session, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c Consumer) transformRecord(ctx context.Context, session *kgo.GroupTransactSession, record *kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	ctx = context.WithValue(ctx, sessionKey{}, session)
	message := fromRecord(record)
	handlerErr := c.Handle(ctx, []Message{message})
	if errors.Is(handlerErr, ErrReject) {
		message.Topic = deadLetterTopic
		handlerErr = Produce(ctx, message)
	}
	// An abort, after handlerErr or a rebalance, rewinds the session to the committed offset.
	if _, err := session.End(ctx, handlerErr == nil); err != nil {
		return err
	}
	return handlerErr
}

type sessionKey struct{}

// Produce adds m to the transaction in which a Transactional consumer's handler runs.
func Produce(ctx context.Context, m Message) error {
	session, ok := ctx.Value(sessionKey{}).(*kgo.GroupTransactSession)
	if !ok {
		return errors.New("ctx has no Kafka transaction: Produce needs a Transactional consumer")
	}
	return session.ProduceSync(ctx, toRecord(m)).FirstErr()
}
