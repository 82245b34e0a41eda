// Package relay passes the connections of one node's functions on to a provider that is up.
// On Nomad it is what a function reaches as "gateway", since an address in /etc/hosts cannot follow a node's loss.
// On Swarm beside the gateway it holds the console's port of the host, so that two providers can overlap.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// MaxConnections is how many fit in the shipped job's memory. Further ones are reset.
	MaxConnections = 4096
	// findTimeout is how long a connection waits for any provider to take it.
	findTimeout = 10 * time.Second
	retryPause  = 100 * time.Millisecond
	lingerLimit = 5 * time.Second
)

// Relay forwards bytes, and knows nothing of HTTP.
type Relay struct {
	providers []*provider
	logger    hclog.Logger
}

// New returns a relay to the providers at these addresses, each HOST:PORT. A name is looked up for each connection.
func New(addresses []string, logger hclog.Logger) *Relay {
	r := &Relay{logger: logger}
	for _, address := range addresses {
		r.providers = append(r.providers, newProvider(address, logger))
	}
	return r
}

// Serve closes the listener when ctx ends, and returns once the last connection has ended.
func (r *Relay) Serve(ctx context.Context, listener *net.TCPListener) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var watching, forwarding sync.WaitGroup
	defer watching.Wait()
	defer end()
	defer forwarding.Wait()
	for _, p := range r.providers {
		watching.Go(func() { p.watch(life) })
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	slots := make(chan struct{}, MaxConnections)
	for {
		caller, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			r.logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(retryPause)
			continue
		}
		select {
		case slots <- struct{}{}:
			forwarding.Go(func() {
				r.forward(life, caller)
				<-slots
			})
		default:
			r.logger.Warn("reset a connection: too many are open", "limit", MaxConnections)
			reset(caller)
		}
	}
}

func (r *Relay) forward(ctx context.Context, caller *net.TCPConn) {
	defer caller.Close()
	upstream, alive, err := r.connect(ctx)
	if err != nil {
		r.logger.Warn("reset a connection: no provider answers", "error", err)
		reset(caller)
		return
	}
	defer upstream.Close()
	cut := func() {
		reset(caller)
		reset(upstream)
	}
	defer context.AfterFunc(alive, cut)()

	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		// An error ends only this half: the provider may have answered without reading the whole request.
		_, _ = io.Copy(upstream, caller)
		_ = upstream.CloseWrite()
	})
	if _, err := io.Copy(caller, upstream); err != nil {
		cut()
		return
	}
	// The provider has finished, and a caller that never closes must not keep its slot.
	_ = caller.CloseWrite()
	_ = caller.SetReadDeadline(time.Now().Add(lingerLimit))
}

// connect returns a connection, and a context that ends if its provider's node is lost.
func (r *Relay) connect(ctx context.Context) (_ *net.TCPConn, alive context.Context, err error) {
	for start := time.Now(); time.Since(start) < findTimeout; time.Sleep(retryPause) {
		for _, p := range byPreference(r.providers) {
			var conn *net.TCPConn
			if conn, err = p.dial(ctx); err == nil {
				return conn, p.current().alive, nil
			}
		}
	}
	return nil, nil, err
}

// reset closes so that the other side sees an error, and cannot take a broken reply for a whole one.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
