package relay

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

const watchPause = 250 * time.Millisecond

// The dialer gives up before the kernel would repeat its first packet, since another provider may answer at once.
// Its probes find a node that has been silent for four seconds.
var dialer = net.Dialer{
	Timeout:         900 * time.Millisecond,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 3},
}

// reach orders providers, the best first. One on this node comes first, since it cannot be lost without its callers.
type reach int

const (
	local reach = iota
	remote
	down
)

type provider struct {
	address string
	logger  hclog.Logger
	state   atomic.Pointer[state] // only watch writes it
}

type state struct {
	reach reach
	// alive ends when the provider's node is lost, and the next state then has another.
	alive context.Context
	end   context.CancelFunc
}

func newProvider(address string, logger hclog.Logger) *provider {
	p := &provider{address: address, logger: logger.With("provider", address)}
	p.state.Store(unreached())
	return p
}

func unreached() *state {
	alive, end := context.WithCancel(context.Background())
	return &state{down, alive, end}
}

func (p *provider) current() state { return *p.state.Load() }

func (p *provider) setReach(reach reach) {
	next := p.current()
	next.reach = reach
	p.state.Store(&next)
}

func (p *provider) dial(ctx context.Context) (*net.TCPConn, error) {
	conn, err := dialer.DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// watch keeps an idle connection to the provider. The kernel probes only idle connections, so
// this one tells of a lost node while those with a call on its way would go on resending for minutes.
func (p *provider) watch(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := p.dial(ctx); err == nil {
			p.hold(ctx, conn)
		} else {
			p.setReach(down)
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchPause):
		}
	}
}

func (p *provider) hold(ctx context.Context, conn *net.TCPConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if conn.LocalAddr().(*net.TCPAddr).IP.Equal(conn.RemoteAddr().(*net.TCPAddr).IP) {
		p.setReach(local)
	} else {
		p.setReach(remote)
	}
	// A provider that closes or resets an idle connection may still be answering on others.
	if _, err := io.Copy(io.Discard, conn); err != nil && ctx.Err() == nil && !errors.Is(err, syscall.ECONNRESET) {
		p.logger.Warn("the provider's node is silent: resetting its connections", "error", err)
		p.lose()
	}
}

// lose resets the connections that the provider has now.
func (p *provider) lose() { p.state.Swap(unreached()).end() }

// byPreference spreads connections over providers of equal reach.
func byPreference(providers []*provider) []*provider {
	var byReach [down + 1][]*provider
	for _, i := range rand.Perm(len(providers)) {
		reach := providers[i].current().reach
		byReach[reach] = append(byReach[reach], providers[i])
	}
	return slices.Concat(byReach[:]...)
}
