package console

import (
	"fmt"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// state is a function in a word or two. Those that need attention come first, the worst at the top.
type state int

const (
	unavailable state = iota
	rolloutFailed
	erring
	degraded
	failedCalls
	rollingOut
	waking
	awake
	asleep
)

// erringPercent is the share of recent calls that must have failed for a function to need attention.
const erringPercent = 5

var states = [...]struct{ text, tone string }{
	unavailable: {"unavailable", "bad"}, rolloutFailed: {"rollout failed", "bad"}, erring: {"failing calls", "bad"},
	degraded: {"degraded", "warn"}, failedCalls: {"failed async", "warn"},
	rollingOut: {"rolling out", "busy"}, waking: {"waking", "busy"}, awake: {"awake", "good"}, asleep: {"asleep", "idle"},
}

func (s state) String() string { return states[s].text }
func (s state) Tone() string   { return states[s].tone }
func (s state) Failing() bool  { return s < rollingOut }

// condition is a function's state, with what an operator should know of it.
type condition struct {
	State state
	Note  string
}

func conditionOf(desired, available int, p *report.Progress) condition {
	calls, failed := 0, 0
	for _, recent := range p.RecentCalls {
		calls, failed = calls+recent.Calls, failed+recent.Errors
	}
	troubled := p.Reason != "" && !onItsWay(p.Reason)
	switch {
	case troubled && available == 0:
		return condition{unavailable, p.Reason}
	case p.Rollout.State == report.Failed:
		return condition{rolloutFailed, p.Rollout.Reason}
	case failed > 0 && 100*failed >= erringPercent*calls:
		return condition{erring, fmt.Sprintf("%s of its last %s failed", number(failed), plural(calls, "call"))}
	case troubled:
		return condition{degraded, p.Reason}
	case p.Async.Failed > 0:
		return condition{failedCalls, plural(p.Async.Failed, "async call") + " failed: retry or discard"}
	case p.Rollout.State == report.Progressing:
		return condition{rollingOut, p.Rollout.Reason}
	case desired == 0:
		return condition{State: asleep}
	case available == 0:
		return condition{waking, p.Reason}
	}
	return condition{State: awake}
}

// onItsWay reports whether the reason is a stage of any replica's start.
func onItsWay(reason string) bool {
	return reason == rollout.DescribeState(orchestrators.Pending) || reason == rollout.DescribeState(orchestrators.Pulling) ||
		reason == rollout.DescribeState(orchestrators.Starting)
}
