//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func onSchedule(schedule string) harness.Option {
	return harness.All(harness.Annotation("topic", "cron-function"), harness.Annotation("schedule", schedule), harness.Replicas(1), harness.Abrupt)
}

var mayOverlap = harness.Annotation("com.openfaas.schedule.overlap", "true")

type scheduledRun struct {
	due, arrived time.Time
	repeats      int
}

// scheduledRuns returns those that the function's one replica has had, by their ticks. It fails the test if one came early.
func scheduledRuns(t *testing.T, fn *harness.Function) (runs []scheduledRun) {
	t.Helper()
	for _, call := range harness.Decode[[]reply.Callback](t, fn.Call(t, "/callbacks")) {
		run := scheduledRun{due: must.Value(time.Parse(time.RFC3339, call.Header.Get("X-Scheduled-Time"))), arrived: call.At}
		if run.arrived.Before(run.due) || call.Header.Get("X-Topic") != "cron-function" || len(call.Body) > 0 {
			t.Fatalf("after %v came %+v", runs, call)
		}
		if i := slices.IndexFunc(runs, func(other scheduledRun) bool { return other.due.Equal(run.due) }); i >= 0 {
			runs[i].repeats++
		} else {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b scheduledRun) int { return a.due.Compare(b.due) })
	return runs
}

// waitForRun returns the runs once there is one for a tick at or after that time, and it has ended.
func waitForRun(t *testing.T, fn *harness.Function, due time.Time) (runs []scheduledRun) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "a run from "+due.String(), func() error {
		if runs = scheduledRuns(t, fn); len(runs) == 0 || runs[len(runs)-1].due.Before(due) {
			return fmt.Errorf("there are %v", runs)
		}
		return nil
	})
	fn.WaitFor(t, "the run has ended", func(s harness.Status) bool {
		return s.Schedule.Last.CallID != "" && lookUpCall(t, fn.Client, s.Schedule.Last.CallID).State == report.CallDone
	})
	return runs
}

// wantNoTickLost holds that each run is for the tick after the last, or for the first after the last was queued.
func wantNoTickLost(t *testing.T, runs []scheduledRun, every time.Duration) {
	t.Helper()
	for i, run := range runs[1:] {
		if last := runs[i]; run.due.Sub(last.due)%every != 0 || run.due.After(last.arrived.Add(every)) {
			t.Errorf("the run for %s, which came at %s, was followed by one for %s", last.due, last.arrived, run.due)
		}
	}
}

func TestScheduleFiresOnceThroughRestartsAndOutages(t *testing.T) {
	t.Parallel()
	const every = 2 * time.Second
	installation, queue := cluster.NewInstallation(t), cluster.StartQueue(t)
	first, second := cluster.StartProvider(t, installation, queue.Setting), cluster.StartProvider(t, installation, queue.Setting)
	fn := second.DeployReady(t, onSchedule("@every 2s"))
	waitForRun(t, fn, time.Now().Add(every))

	first.Stop(t)
	first.Start(t)
	second.Stop(t)
	second.Start(t)
	runs := waitForRun(t, fn, time.Now())

	// Delivery is at least once, so a run that a kill may have cut is allowed to repeat.
	cut := map[time.Time]bool{}
	outage := func(what string, begin, end func()) {
		finished := runs[len(runs)-1].due
		begin()
		began := time.Now()
		time.Sleep(2 * every)
		ended := time.Now()
		end()
		runs = waitForRun(t, fn, ended)
		missed := 0
		for _, run := range runs {
			cut[run.due] = cut[run.due] || run.due.After(finished) && run.due.Before(began)
			if run.due.After(began) && run.due.Before(ended) {
				missed++
			}
		}
		if missed > 1 || !slices.ContainsFunc(runs, func(run scheduledRun) bool { return run.due.Before(ended) && run.arrived.After(ended) }) {
			t.Errorf("%s, from %s to %s, did not make one late run: %v", what, began, ended, runs)
		}
	}
	outage("the providers' outage", func() { first.Kill(t); second.Kill(t) }, func() { first.Launch(t); second.Start(t); first.WaitReady(t) })
	outage("the queue's outage", func() {
		queue.Kill(t)
		fn.WaitFor(t, "the status says why nothing fires", func(s harness.Status) bool { return s.Schedule.Reason != "" })
	}, func() { queue.Start(t) })
	wantNoTickLost(t, runs, every)
	for _, run := range runs {
		if run.repeats > 0 && !cut[run.due] {
			t.Errorf("the run for %s came %d times", run.due, 1+run.repeats)
		}
	}
}

func TestScheduledRunWaitsForTheLastUnlessItMayOverlap(t *testing.T) {
	t.Parallel()
	for _, overlap := range []bool{false, true} {
		t.Run(fmt.Sprint(overlap), func(t *testing.T) {
			t.Parallel()
			// Every run is still going, since it waits an hour for its second attempt.
			fn := cluster.Gateway.DeployReady(t, onSchedule("@every 1s"), harness.Annotation("com.openfaas.schedule.overlap", fmt.Sprint(overlap)),
				harness.Annotation("com.openfaas.retry.codes", "200"), harness.Annotation("com.openfaas.retry.min_wait", "1h"))
			status := fn.WaitFor(t, "three ticks have passed", func(s harness.Status) bool {
				if overlap {
					return s.Async.Waiting >= 3
				}
				return time.Since(s.Schedule.Next) > 2*time.Second && s.Async.Waiting > 0
			})
			if overlap {
				return
			}
			if runs := scheduledRuns(t, fn); len(runs) > 1 || status.Async.Waiting+status.Async.Running > 1 {
				t.Errorf("got %v, and %+v", runs, status.Async)
			}
			wantCommand(t, "status "+fn.Name, 0, "@every 1s", "Next run:", "going", "Last run:", status.Schedule.Last.CallID)
			wantCommand(t, "async cancel "+status.Schedule.Last.CallID, 0, "cancelled")
			fn.WaitFor(t, "the run that waited has started", func(s harness.Status) bool { return s.Schedule.Last.Due.Equal(status.Schedule.Next) })
		})
	}
}

func TestSleepingFunctionIsWokenAheadOfItsRun(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, onSchedule("@every 12s"), harness.SleepsAfter("500ms"))
	asleep := fn.WaitFor(t, "it sleeps, well before a tick", func(s harness.Status) bool {
		return s.Replicas == 0 && time.Until(s.Schedule.Next) > 4*time.Second
	})
	tick := asleep.Schedule.Next
	if fn.WaitFor(t, "it is woken", func(s harness.Status) bool { return s.Replicas == 1 }); time.Now().After(tick) {
		t.Errorf("it was woken %s after its tick", time.Since(tick))
	}
	var call report.Call
	fn.WaitFor(t, "it has run", func(s harness.Status) bool {
		if s.Schedule.Last.Due.Equal(tick) {
			call = lookUpCall(t, fn.Client, s.Schedule.Last.CallID)
		}
		return call.State == report.CallDone
	})
	attempt := call.Attempts[0]
	t.Logf("its reply came %s after the tick", attempt.At.Add(time.Duration(attempt.Seconds*float64(time.Second))).Sub(tick))
	fn.WaitAsleep(t)
}

func TestScheduleIsThatOfTheRevisionThatServes(t *testing.T) {
	t.Parallel()
	invalid := cluster.Gateway.NewFunction(t, onSchedule("TZ=UTC"))
	cluster.Gateway.DoJSON(t, http.MethodPost, "/system/functions", invalid.Spec).Want(t, http.StatusBadRequest, "annotation schedule")

	// The provider's image has no time zones of its own.
	const yearly = "CRON_TZ=Asia/Kathmandu @yearly"
	fn := cluster.Gateway.DeployReady(t, onSchedule("tz=asia/kathmandu @Yearly"))
	fn.Update(t, onSchedule("@every 1s"), harness.Env("exit_code", "3"))
	if s := fn.WaitFailed(t, "exit code 3").Schedule; s.Expression != yearly || s.Next.Format("01-02 15:04") != "12-31 18:15" || s.Last.CallID != "" {
		t.Errorf("after a failed rollout: %+v", s)
	}

	changed := time.Now()
	fn.Update(t, harness.Env("exit_code", ""), mayOverlap)
	fn.WaitReplaced(t)
	if runs := waitForRun(t, fn, changed); runs[0].due.Before(changed) {
		t.Errorf("a schedule from %s ran for %s", changed, runs[0].due)
	}
}

func TestStatusSaysWhyNoScheduleFires(t *testing.T) {
	t.Parallel()
	for reason, settings := range map[string][]string{"queue_url": nil, "schedules=false": {"schedules=false", cluster.StartQueue(t).Setting}} {
		provider := cluster.StartProvider(t, cluster.NewInstallation(t), settings...)
		fn := provider.DeployReady(t, onSchedule("@every 1s"))
		time.Sleep(2 * time.Second)
		if exit := harness.Run(t, provider.Command(t, "status", fn.Name)); !strings.Contains(exit.Stdout, reason) || len(scheduledRuns(t, fn)) > 0 {
			t.Errorf("want %s and no run, got %+v and %v", reason, exit, scheduledRuns(t, fn))
		}
	}
}

func TestSchedulesThatTheFirstReleaseIgnoredFireAfterTheUpgrade(t *testing.T) {
	// Before it turns parallel: the compiler takes both cores.
	binary := buildRelease(t, formatOneCommit)
	t.Parallel()
	installation := cluster.NewInstallation(t)
	old := cluster.NewProvider(t, installation)
	old.WriteFile(t, "/faas-caravan", binary)
	old.Start(t)
	invalid := old.Deploy(t, harness.DefaultWindow, onSchedule("TZ=UTC"), harness.Annotation("com.openfaas.retry.attempts", "many"))
	fn := old.DeployReady(t, harness.DefaultWindow, onSchedule("@every 1s"))

	upgraded := time.Now()
	current := cluster.StartProvider(t, installation, cluster.StartQueue(t).Setting)
	old.Stop(t)
	fn.Client, invalid.Client = current.Client, current.Client
	if runs := waitForRun(t, fn, upgraded); runs[0].due.Before(upgraded) {
		t.Errorf("upgraded at %s, it ran for %s", upgraded, runs[0].due)
	}
	if s := invalid.WaitSettled(t); !strings.Contains(s.Schedule.Reason, "TZ=UTC") || !strings.Contains(s.RetryNote, "many") {
		t.Errorf("got %+v and %q", s.Schedule, s.RetryNote)
	}
}
