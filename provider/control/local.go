package control

import (
	"context"
	"maps"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
)

// local is the Control as other providers see it.
type local Control

func (l *local) Loads() peers.Loads {
	l.loadsMu.Lock()
	defer l.loadsMu.Unlock()
	return maps.Clone(l.loads)
}

func (l *local) Busy(ctx context.Context, owner orchestrators.Owner, version orchestrators.Version) ([]orchestrators.WorkloadID, error) {
	select {
	case <-l.loaded:
	default:
		return nil, orchestrators.Errorf(orchestrators.ErrUnavailable, "this provider is starting")
	}
	// The view, not the store: the store has a record a moment before calls are routed by it.
	if f := l.view.Function(owner); f == nil || f.Snapshot().Version < version {
		if _, err := l.store.Functions.Read(ctx, string(owner)); err != nil {
			return nil, err
		}
	}
	if f := l.view.Function(owner); f != nil {
		return f.Busy(), nil
	}
	return nil, nil
}

func (l *local) setLoad(owner orchestrators.Owner, load scaling.Load, awake bool) {
	l.loadsMu.Lock()
	defer l.loadsMu.Unlock()
	if awake {
		l.loads[owner] = load
	} else {
		delete(l.loads, owner)
	}
}
