package probe

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	// lostAfter is how long a replica is unreachable before its calls are given up.
	lostAfter = 10 * time.Second
	// recheckAfter is the wait before a first failure is confirmed.
	recheckAfter = 100 * time.Millisecond
	minInterval  = 10 * time.Millisecond
	minDialTime  = 50 * time.Millisecond
)

// series is the probes of one path.
type series struct {
	*Prober
	probe        orchestrators.Probe
	verdict      *Verdict
	wake         pace.Signal
	child        child
	judgesHealth bool

	passing, everPassed bool
	successes, failures int
	// startedAt moves up when the process is seen to have been away.
	startedAt                   time.Time
	failingSince, unreachableAt time.Time
}

func (s *series) run(ctx context.Context) {
	check := checker{dial: s.config.Dial, addr: s.config.Addr}
	defer check.close()
	s.startedAt = s.config.StartedAt

	wait := time.Until(s.startedAt.Add(s.probe.InitialDelay))
	if wait > 0 {
		s.set(s.verdict, Verdict{Probed: true, Reason: "waiting out the readiness probe's initial delay"})
	}
	for s.wake.Wait(ctx, wait) {
		// A SYN sent while a network is being set up is repeated only after a second: a new one is sooner.
		dialTimeout := s.probe.Timeout
		if !s.everPassed {
			dialTimeout = min(dialTimeout, max(minDialTime, time.Since(s.startedAt)/4))
		}
		err := check.get(ctx, s.probe.Path, dialTimeout, s.probe.Timeout)
		if errors.Is(err, errNoAnswer) && s.passing && time.Since(s.config.LastReply()) < s.probe.Timeout/2 {
			// It is answering calls, so it is only busy.
			err = nil
		}
		if ctx.Err() != nil {
			return
		}
		s.set(s.verdict, s.judge(ctx, &check, err, dialTimeout))
		wait = s.interval(err)
	}
}

func (s *series) judge(ctx context.Context, check *checker, err error, dialTimeout time.Duration) Verdict {
	now := time.Now()
	if err != nil {
		s.child.askAt = now.Add(askInterval)
		return s.judgeFailure(now, err)
	}
	s.everPassed, s.failures, s.failingSince, s.unreachableAt = true, 0, time.Time{}, time.Time{}
	s.successes++
	switch {
	case s.passing:
	case s.successes < s.probe.SuccessThreshold:
		return Verdict{Probed: true, Reason: "waiting for the probe to pass again"}
	case s.child.addr.IsValid() && !s.child.listens(ctx, check, dialTimeout, s.probe.Timeout):
		return Verdict{Probed: true, Reason: "the process behind the watchdog is not listening"}
	}
	s.passing = true
	return Verdict{Probed: true, Ready: true}
}

func (s *series) judgeFailure(now time.Time, err error) Verdict {
	s.successes = 0
	s.failures++
	if errors.Is(err, errNotListening) && s.everPassed {
		s.startedAt = now
	}
	// What cannot be reached may be a fault of the network, which a new replica would not mend.
	if errors.Is(err, errUnreachable) {
		s.unreachableAt, s.failingSince = cmp.Or(s.unreachableAt, now), time.Time{}
	} else {
		s.unreachableAt, s.failingSince = time.Time{}, cmp.Or(s.failingSince, now)
	}
	if s.passing && s.failures < s.probe.FailureThreshold {
		return Verdict{Probed: true, Ready: true}
	}
	s.passing = false

	health := s.config.Probes.Health
	tolerated := health.Period * time.Duration(health.FailureThreshold)
	starting := !s.everPassed && now.Sub(s.startedAt) < s.config.StartGrace+tolerated
	return Verdict{
		Probed: true,
		Reason: err.Error(),
		Sick:   s.judgesHealth && !starting && !s.failingSince.IsZero() && now.Sub(s.failingSince) >= tolerated,
		Lost:   !s.unreachableAt.IsZero() && now.Sub(s.unreachableAt) >= lostAfter,
	}
}

func (s *series) interval(err error) time.Duration {
	switch {
	case s.passing && errors.Is(err, errNoAnswer), s.passing && errors.Is(err, errUnreachable):
		return 0
	case s.passing && err != nil && s.probe.Period <= time.Second:
		return recheckAfter
	case s.passing || err == nil && s.successes < s.probe.SuccessThreshold:
		return pace.UntilNext(s.probe.Period)
	}
	// Looking every hundredth of the wait so far adds at most 1% to a start.
	wait := min(s.probe.Period, max(minInterval, time.Since(s.config.StartedAt)/100))
	if untilAsk := time.Until(s.child.askAt); err == nil && untilAsk > 0 && wait < askInterval {
		return min(wait, untilAsk)
	}
	return wait
}
