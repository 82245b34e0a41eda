package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	// idleGrace is how long a kept-alive connection may still bring a request, whose
	// reply then closes it. Closing it unasked could lose a request that is already on its way.
	idleGrace = 2 * time.Second
	// drainStep is how often Shutdown looks, and the time it leaves for handshakes under way.
	drainStep = 20 * time.Millisecond
)

// Shutdown closes the ports and waits for every call, held ones and WebSockets too.
// Idle connections and log streams get idleGrace. When ctx ends it cuts what is left.
func (s *Server) Shutdown(ctx context.Context) error {
	s.draining.Store(true)
	listeners := s.listeners.Load()
	if listeners == nil {
		return nil
	}
	pause := func() bool { return pace.Sleep(ctx, drainStep) }
	var closing sync.WaitGroup
	for _, l := range *listeners {
		closing.Go(func() { l.stopAccepting(pause) })
	}
	closing.Wait()

	unneededSince := map[*conn]time.Time{}
	for {
		open := s.conns.open()
		if len(open) == 0 {
			return nil
		}
		if ctx.Err() != nil {
			for _, c := range open {
				_ = c.cut()
			}
			return fmt.Errorf("cut %d connections that were still open: %w", len(open), ctx.Err())
		}
		for _, c := range open {
			switch since, seen := unneededSince[c]; {
			case !c.idle.Load() && !c.endless.Load():
				delete(unneededSince, c)
			case !seen:
				unneededSince[c] = time.Now()
			case time.Since(since) < idleGrace:
			case c.endless.Load():
				_ = c.cut()
			default:
				// Unlike a close, this spares a request that has just been read.
				_ = c.SetReadDeadline(time.Now())
				delete(unneededSince, c)
			}
		}
		pause()
	}
}

// stopAccepting empties the kernel's queue of connections first, since closing would reset them.
func (l *listener) stopAccepting(pause func() bool) {
	if err := l.IgnoreNewConnections(); err != nil {
		l.logger.Debug("a connection made just as the port closes may be reset", "error", err)
	}
	const maxSteps = int(time.Second / drainStep)
	for range maxSteps {
		if !pause() || !l.Readable() {
			break
		}
	}
	_ = l.Close()
	// Once Serve has returned, every accepted connection is known.
	l.accepting.Lock()
	defer l.accepting.Unlock()
}
