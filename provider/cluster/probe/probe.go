// Package probe finds out whether a replica would serve a call.
package probe

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Verdict is what the probes have found. Its zero value is "not yet probed".
type Verdict struct {
	Probed, Ready bool
	// Reason says why the replica is not ready.
	Reason string
	// Sick says that it has failed its health probe for long enough to be replaced.
	Sick bool
	// Lost says that it has long been unreachable.
	Lost bool
}

// Config describes one replica.
type Config struct {
	Dial Dial
	Addr netip.AddrPort
	// ChildAddr, if valid, is the port of the server behind the watchdog, which must listen too.
	ChildAddr netip.AddrPort
	Probes    spec.Probes
	// StartedAt is when the process started, or a little before.
	StartedAt  time.Time
	StartGrace time.Duration
	// LastReply is when the replica last answered a call.
	LastReply func() time.Time
	// Report is told of each change, never concurrently.
	Report func(Verdict)
}

// Prober watches one replica.
type Prober struct {
	config  Config
	recheck pace.Signal

	mu            sync.Mutex
	ready, health Verdict
	reported      Verdict
}

// New returns a prober that has not started.
func New(config Config) *Prober {
	return &Prober{config: config, recheck: pace.NewSignal(), health: Verdict{Probed: true, Ready: true}}
}

// Recheck asks for a probe now, since a call has failed to connect.
func (p *Prober) Recheck() { p.recheck.Raise() }

// Run probes until ctx ends.
func (p *Prober) Run(ctx context.Context) {
	probes := p.config.Probes
	ready := series{Prober: p, probe: probes.Ready, verdict: &p.ready, wake: p.recheck, child: child{addr: p.config.ChildAddr}}
	if probes.Health.Path == probes.Ready.Path {
		ready.judgesHealth = true
		ready.run(ctx)
		return
	}
	// Ill health must take a replica out of rotation as promptly as unreadiness does.
	health := series{Prober: p, probe: probes.Health, verdict: &p.health, judgesHealth: true}
	health.probe.Period = min(probes.Health.Period, probes.Ready.Period)
	health.probe.FailureThreshold = min(probes.Health.FailureThreshold, probes.Ready.FailureThreshold)
	health.probe.InitialDelay, p.health = 0, Verdict{}
	var both sync.WaitGroup
	both.Go(func() { health.run(ctx) })
	ready.run(ctx)
	both.Wait()
}

func (p *Prober) set(part *Verdict, v Verdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*part = v
	whole := Verdict{
		Probed: p.ready.Probed && p.health.Probed,
		Ready:  p.ready.Ready && p.health.Ready,
		Reason: cmp.Or(p.health.Reason, p.ready.Reason),
		Sick:   p.ready.Sick || p.health.Sick,
		Lost:   p.ready.Lost,
	}
	if whole != p.reported {
		p.reported = whole
		p.config.Report(whole)
	}
}
