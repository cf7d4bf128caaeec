package transport

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// assignments has a context for each input partition, which is cancelled when the partition is revoked or lost.
type assignments struct {
	mu      sync.Mutex
	current map[int32]assignment
}

type assignment struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (a *assignments) getContext(partition int32) context.Context {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == nil {
		a.current = map[int32]assignment{}
	}
	if _, isAssigned := a.current[partition]; !isAssigned {
		ctx, end := context.WithCancel(context.Background())
		a.current[partition] = assignment{ctx, end}
	}
	return a.current[partition].ctx
}

func (a *assignments) revoke(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, partition := range revoked[inputName] {
		if current, isAssigned := a.current[partition]; isAssigned {
			current.cancel()
			delete(a.current, partition)
		}
	}
}
