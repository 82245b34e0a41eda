package logs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const followInterval = time.Second

// follower passes on lines as they come, from every reader of a transfer.
type follower struct {
	*transfer
	lines    chan Line
	finished chan *reader
	active   int
}

type relisting struct {
	listing
	err error
}

// follow goes on until the caller leaves, ctx ends, or the function is deleted
// and its replicas have ended.
func (t *transfer) follow(ctx context.Context) error {
	f := &follower{transfer: t, lines: make(chan Line, readAhead), finished: make(chan *reader)}
	for _, r := range t.readers {
		if r != nil {
			f.forward(ctx, r)
		}
	}
	listings := make(chan relisting)
	go t.relist(ctx, listings)
	ping := time.NewTicker(followInterval)
	defer ping.Stop()

	for {
		var err error
		if len(f.lines) == 0 {
			if err = t.sink.Flush(); err != nil {
				return err
			}
		}
		select {
		case line := <-f.lines:
			err = t.sink.Write(line)
		case <-ping.C:
			err = t.sink.Ping()
		case r := <-f.finished:
			r.forwarding = false
			f.active--
		case found := <-listings:
			if found.err == nil {
				f.takeUp(ctx, found.listing)
			} else if errors.Is(found.err, orchestrators.ErrNotFound) && f.active == 0 && len(f.lines) == 0 {
				return nil
			}
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// relist runs apart from follow, so that a slow orchestrator holds up no line.
func (s *Stream) relist(ctx context.Context, listings chan<- relisting) {
	for {
		select {
		case <-time.After(followInterval):
		case <-ctx.Done():
			return
		}
		found, err := s.list(ctx)
		select {
		case listings <- relisting{found, err}:
		case <-ctx.Done():
			return
		}
	}
}

// takeUp reads the replicas that are new, and those whose read broke.
func (f *follower) takeUp(ctx context.Context, found listing) {
	for _, source := range found.sources {
		switch r, known := f.readers[source.Replica]; {
		case f.active >= MaxSources:
		case !known:
			f.forward(ctx, f.startReader(ctx, f.queryFor(source, 0), found.kept[source.Replica]))
		case r != nil && !r.forwarding && r.retry != nil:
			query := *r.retry
			query.Source = source
			f.forward(ctx, f.startReader(ctx, query, found.kept[source.Replica]))
		}
	}
	// A replica whose read broke is remembered, since its node may come back.
	maps.DeleteFunc(f.readers, func(id orchestrators.ReplicaID, r *reader) bool {
		over := r == nil || (!r.forwarding && r.retry == nil)
		return over && len(f.readers) > maxRemembered &&
			!slices.ContainsFunc(found.sources, func(source orchestrators.LogSource) bool { return source.Replica == id })
	})
}

// maxRemembered is how many replicas a follower knows before it forgets those
// that are gone. It waits so long because a revision's kept output may
// appear after its replica has gone, and must not be sent twice.
const maxRemembered = 1024

func (f *follower) forward(ctx context.Context, r *reader) {
	r.forwarding = true
	f.active++
	go func() {
		for line := range r.lines {
			select {
			case f.lines <- Line{Instance: r.instance, LogLine: line}:
			case <-ctx.Done():
				return
			}
		}
		select {
		case f.finished <- r:
		case <-ctx.Done():
		}
	}()
}
