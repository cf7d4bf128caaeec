package taskgroup_test

import (
	"context"
	"errors"
	"testing"

	"github.com/mqdup/mqdup/internal/taskgroup"
)

func TestCloseCancelsTasksAndWaitsForThem(t *testing.T) {
	group, finished := taskgroup.New(), false
	group.Go(func(ctx context.Context) {
		<-ctx.Done()
		finished = true
	})
	group.Close()
	if !finished || group.Context().Err() == nil {
		t.Errorf("after Close: task finished: %t, context error: %v", finished, group.Context().Err())
	}
}

func TestGoAfterCloseRunsSynchronouslyWithCancelledContext(t *testing.T) {
	group := taskgroup.New()
	group.Close()
	var err error
	group.Go(func(ctx context.Context) { err = ctx.Err() })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the task's context error is %v, expected context.Canceled", err)
	}
}
