package schedule

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/async"
)

func TestAnOutageOfProvidersOrQueueMakesOneLateRun(t *testing.T) {
	inRig(t, 0, func(r *rig) {
		p := r.start()
		r.deploy(p, "fn", "@hourly")
		r.until("1h10m")
		p.kill()
		r.until("4h20m")
		p = r.start()
		r.start()
		r.until("4h30m")
		r.queue.set(func() { r.queue.problem = errAway })
		r.until("6h40m")
		if status := p.Status(fn); status.Reason != errAway.Error() || !status.Next.Equal(r.began.Add(5*time.Hour)) {
			t.Errorf("in the outage: %+v", status)
		}
		r.queue.set(func() { r.queue.problem = nil })
		r.until("7h10m")
		r.wantRuns("01:00 02:00@04:20 05:00@06:40 07:00")

		last, status := r.queue.runs[3], p.Status(fn)
		if status.Reason != "" || status.Last.CallID != last.ID || !status.Last.Due.Equal(last.due) || !status.Next.Equal(last.due.Add(time.Hour)) {
			t.Errorf("after it: %+v", status)
		}
		if !strings.HasPrefix(last.Header, "X-Topic: cron-function\r\nX-Connector: cron-connector\r\n") || last.Function != named("fn") {
			t.Errorf("submitted %+v", last)
		}
	})
}

func TestAScheduleCountsFromWhenItCameIntoForce(t *testing.T) {
	inRig(t, 0, func(r *rig) {
		// As a release without schedules stored it.
		r.off = true
		old := r.start()
		r.deploy(old, "fn", "@hourly")
		r.until("3h10m")
		r.off = false
		p := r.start()
		r.until("4h10m")
		r.queue.set(func() { r.queue.problem = errAway })
		r.until("5h10m")
		r.deploy(p, "fn", "@every 1h")
		r.until("6h20m")
		r.queue.set(func() { r.queue.problem = nil })
		r.until("6h40m")
		r.deploy(p, "fn", "@every 60 min")
		r.until("7h20m")
		r.deploy(p, "fn", "")
		r.until("9h30m")
		r.deploy(p, "fn", "@every 1h")
		r.until("11h")
		r.wantRuns("04:00 06:10@06:20 07:10 10:30")
	})
}

func TestARunWaitsForTheLastUnlessItMayOverlap(t *testing.T) {
	for overlap, want := range map[string]string{"false": "01:00 02:00@03:30", "true": "01:00 02:00 03:00"} {
		inRig(t, 0, func(r *rig) {
			r.queue.runTime = 150 * time.Minute
			r.deploy(r.start(), "fn", "@hourly", "com.openfaas.schedule.overlap="+overlap)
			p := r.start()
			r.until("3h10m")
			if reason := p.Status(fn).Reason; (reason == errStillGoing.Error()) != (overlap == "false") {
				t.Errorf("with overlap %s, the reason is %q", overlap, reason)
			}
			r.until("3h50m")
			r.wantRuns(want)
		})
	}
}

func TestAProviderWithAnOldRecordDoesNotBringItsScheduleBack(t *testing.T) {
	inRig(t, 0, func(r *rig) {
		p := r.start()
		r.deploy(p, "fn", "0 * * * *")
		r.start()
		r.until("10m")
		r.deploy(p, "fn", "30 * * * *")
		r.until("1h40m")
		r.remove(p)
		r.until("4h")
		r.wantRuns("00:30 01:30")
		if len(r.queue.values) > 0 || len(p.jobs) > 0 {
			t.Errorf("left behind: %v, %v", r.queue.values, p.jobs)
		}
	})
}

func TestAQueueThatLostItsDataRepeatsNoRun(t *testing.T) {
	inRig(t, 0, func(r *rig) {
		r.deploy(r.start(), "fn", "@every 1h")
		r.until("2h10m")
		r.queue.set(func() { r.queue.runs, r.queue.values = nil, map[string]value{} })
		r.until("3h10m")
		r.wantRuns("03:00")
	})
}

func TestTheStateOfAFunctionDeletedInAnOutageIsRemoved(t *testing.T) {
	inRig(t, 0, func(r *rig) {
		p := r.start()
		r.deploy(p, "fn", "@daily")
		r.until("1m")
		p.kill()
		r.remove(p)
		before := len(r.queue.values)
		r.start()
		if r.until("2m"); before != 1 || len(r.queue.values) != 0 {
			t.Errorf("%d values, then %v", before, r.queue.values)
		}
	})
}

func TestStatusSaysWhyNothingFires(t *testing.T) {
	for _, c := range []struct {
		off              bool
		problem          error
		schedule, reason string
	}{{true, nil, "@hourly", "schedules=false"}, {false, async.ErrNoQueue, "@hourly", "queue_url"}, {false, nil, "0 0 30 2 *", "never run"}} {
		inRig(t, 0, func(r *rig) {
			r.off, r.queue.problem = c.off, c.problem
			p := r.start()
			r.deploy(p, "fn", c.schedule)
			if status := p.Status(fn); !strings.Contains(status.Reason, c.reason) || !status.Next.IsZero() {
				t.Errorf("got %+v, want %q", status, c.reason)
			}
			r.until("2h")
			if r.wantRuns(""); len(r.wakes) > 0 {
				t.Errorf("%s: it was woken", c.reason)
			}
		})
	}
}

func TestBetweenTicksNothingIsAskedAndOnlyTheWakeIsDone(t *testing.T) {
	inRig(t, 0, func(r *rig) {
		p := r.start()
		r.deploy(p, "fn", "0 1 * * *")
		r.until("1m")
		goroutines, requests := runtime.NumGoroutine(), r.queue.requests
		for i := range 200 {
			r.deploy(p, fmt.Sprint("plain", i), "")
		}
		r.until("59m59s")
		if r.queue.requests != requests || runtime.NumGoroutine() > goroutines || len(p.jobs) != 1 {
			t.Errorf("%d more requests, %d more goroutines, %d jobs", r.queue.requests-requests, runtime.NumGoroutine()-goroutines, len(p.jobs))
		}
		if len(r.wakes) != 1 || r.wakes[0].Sub(r.began) != 59*time.Minute {
			t.Errorf("woken at %v", r.wakes)
		}
	})
}

// Requests and answers get lost, and providers are killed in the moments after a tick.
func TestEachTickRunsOnceThroughAnyKillsAndLosses(t *testing.T) {
	for seed := range uint64(40) {
		inRig(t, seed, func(r *rig) {
			random, first := rand.New(rand.NewPCG(seed, 1)), r.start()
			r.deploy(first, "fn", "*/5 * * * *", fmt.Sprint("com.openfaas.schedule.overlap=", seed%2))
			r.until("1m")
			providers := []*provider{first}
			for range seed % 3 {
				providers = append(providers, r.start())
			}
			r.queue.set(func() { r.queue.lossOdds, r.queue.runTime = 10, time.Minute })
			var want []string
			for minute := 5; minute < 120; minute += 5 {
				time.Sleep(time.Until(r.began.Add(time.Duration(minute)*time.Minute + time.Duration(random.IntN(20_000))*time.Microsecond)))
				victim := random.IntN(len(providers))
				providers[victim].kill()
				providers[victim] = r.start()
				want = append(want, fmt.Sprintf("%02d:%02d", minute/60, minute%60))
			}
			r.until("119m")
			if r.wantRuns(strings.Join(want, " ")); r.Failed() {
				r.Logf("seed %d", seed)
			}
		})
	}
}
