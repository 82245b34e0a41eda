package simulation

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const (
	ms = time.Millisecond
	// brisk is the interval between calls that gets a verdict within a second or two.
	brisk = 20 * ms
)

// releaseScenarios show what docs/releases.md promises, for the function a.
var releaseScenarios = map[string]history{
	"a revision that answers 500 is rolled back at 10 calls a second": {providers: 3, steps: slices.Concat(running("good", 2), []step{
		release("fails", 2), pacedCalls("a", 100*ms, 5*ms, 8*time.Second),
		failsWith(`^revision 2 answered \d+ of \d+ calls with 500; revision 1, 0 of \d+$`), keptOutput(2, "no such table"),
		callersFinish(), failedAtMost(mostFailedCalls),
		release("better", 2), serves(3, 2), undoRestores(0, 1),
	})},
	"a revision that answers 500 is rolled back at 10,000 calls a second": {providers: 3, steps: slices.Concat(running("good", 2), []step{
		release("fails", 2), newReplicas(2), wait(finding), pacedCalls("a", 100*time.Microsecond, 2*ms, 100*ms),
		failsWith("calls with 500"), callersFinish(), failedAtMost(mostFailedCalls),
	})},
	"a revision that breaks off its replies is rolled back": {providers: 2, steps: slices.Concat(running("good", 2), []step{
		release("breaks", 2), pacedCalls("a", brisk, 50*ms, 3*time.Second), failsWith("calls with 502"), callersFinish(), failedAtMost(mostFailedCalls),
	})},
	"a lone caller sees the new revision at once": {providers: 1, steps: slices.Concat(running("good", 2), []step{
		release("better", 2), newReplicas(1), steadyCalls(0, "a", 1, 100*ms, 3*time.Second), callersFinish(), newShare(1, 1), inStep(0),
	})},
	"a function that fails a third of its calls can be updated": {seed: 1, providers: 2, steps: slices.Concat(running("flaky", 2), []step{
		release("flaky", 2, "rollout.observe=3s"), pacedCalls("a", brisk, 0, 5*time.Second), passesWith(2, `^revision 2 failed [1-9]\d* of`),
	})},
	"a fix for a wholly broken function goes through": {providers: 2, steps: slices.Concat(running("fails", 2), []step{
		pacedCalls("a", 5*brisk, 0, 13*time.Second), wait(time.Second), release("good", 2), passesWith(2, `^revision 2 failed 0 of`),
	})},
	"an outage that hits both revisions blames neither": {providers: 2, steps: slices.Concat(running("good", 2), []step{
		release("better", 2, "rollout.observe=3s"), pacedCalls("a", brisk, 5*ms, 5*time.Second),
		wait(time.Second), setDatabaseDown(true), wait(2 * time.Second), setDatabaseDown(false), passesWith(2, `^revision 2 failed [1-9]`),
	})},
	"a broken revision does not hide behind an outage": {providers: 1, steps: slices.Concat(running("good", 1), []step{
		setDatabaseDown(true), release("fails", 1, "rollout.observe=5s", "rollout.deadline=5m"), pacedCalls("a", brisk, 0, 12*time.Second),
		wait(4 * time.Second), setDatabaseDown(false), failsWith("calls with 500"),
	})},
	"a revision whose calls all fail too slowly for a verdict does not pass": {providers: 1, steps: slices.Concat(running("good", 1), []step{
		release("fails", 1, "rollout.observe=2s"), pacedCalls("a", 5*brisk, 5*time.Second, 15*time.Second), failsWith("calls with 500"),
	})},
	"with no call, probes and exits decide": {providers: 1, steps: slices.Concat(running("good", 1), []step{
		release("fails", 1), wait(9 * time.Second), inStep(0), passesWith(2, "no call was seen"),
	})},
	"observe 0 completes at once": {providers: 1, steps: slices.Concat(running("good", 1), []step{
		release("better", 1, "rollout.observe=0"), wait(time.Second + finding),
		keeps("revision 2 serving", 0, func(s *api.FunctionStatus) bool { return s.Rollout.ServingRevision == 2 }),
	})},
	"an exit in the window is rolled back": {providers: 1, steps: slices.Concat(running("good", 2), []step{
		release("exits", 2), failsWith("^exit code 2$"), serves(1, 2),
	})},
	"a first deploy reports its exits": {providers: 1, steps: []step{release("exits", 1), failsWith("^exit code 2$")}},
	"a changed secret is observed": {providers: 2, steps: slices.Concat(running("good", 1, "secret="+secretName), []step{
		rotateSecret(0), reaches("both replicas", func(s *api.FunctionStatus) bool { return s.AvailableReplicas == 2 }), spoilReplica("a", 1),
		pacedCalls("a", brisk, 0, 2*time.Second), failsWith(`keep the old secret values.*the new replicas answered \d+ of \d+ calls with 500; the old ones, 0 of`),
		callersFinish(), failedAtMost(mostFailedCalls), serves(1, 1),
	})},
	"a bad deploy within a good one's window fails no call": {providers: 2, steps: slices.Concat(running("fails", 2), []step{
		release("good", 2), newReplicas(2), wait(finding), pacedCalls("a", 5*brisk, 0, 12*time.Second), wait(2 * time.Second),
		release("crashes", 2), failsWith("exit code 3"), serves(2, 2), callersFinish(), failedAtMost(0),
	})},
	"a deploy is not blamed for the calls of the one before": {providers: 1, steps: slices.Concat(running("good", 1), []step{
		release("good", 1, "rollout.steps=100%:manual"), inStep(1),
		setDatabaseDown(true), pacedCalls("a", brisk, 0, 4*brisk, newest), callersFinish(), setDatabaseDown(false),
		release("better", 1, "rollout.max-error-rate=0%"), passesWith(3, "no call was seen"),
	})},
	"after recreate, calls are held while the old replicas return": {providers: 2, steps: slices.Concat(running("good", 2), []step{
		pacedCalls("a", brisk, 0, 7*time.Second), wait(3 * time.Second), release("fails", 2, "rollout.strategy=recreate"),
		failsWith(`calls with 500; revision 1, 0 of`), serves(1, 2), callersFinish(), failedAtMost(mostFailedCalls),
	})},
	"after the fallback, calls are held while the old replicas return": {providers: 1, steps: slices.Concat(running("good", 1, "memory=3Gi"), []step{
		setNodeDown(true), pacedCalls("a", brisk, 0, 7*time.Second), wait(3 * time.Second), release("fails", 1, "memory=3Gi"),
		reaches("the fallback", func(s *api.FunctionStatus) bool { return s.AvailableReplicas == 0 }),
		failsWith(`calls with 500`), serves(1, 1), callersFinish(), failedAtMost(mostFailedCalls),
	})},
	"recreate compares with the revision that serves, not with the broken one before it": {providers: 1, steps: slices.Concat(running("fails", 1), []step{
		burst(0, "a", 64, 0), callersFinish(), release("good", 1), serves(2, 1), countAfresh(),
		release("fails", 1, "rollout.strategy=recreate"), newReplicas(1), pacedCalls("a", brisk, 0, 2*time.Second),
		failsWith("calls with 500"), callersFinish(), failedAtMost(mostFailedCalls),
	})},

	"a step's share holds whatever the counts": {providers: 2, steps: slices.Concat(running("good", 1), []step{
		release("better", 1, "rollout.steps=10%:manual,75%:manual"), inStep(1), wait(finding),
		pacedCalls("a", 5*ms, 2*ms, 2*time.Second), callersFinish(), newShare(0.04, 0.17),
		steered(promote), inStep(2), wait(hearing), countAfresh(),
		pacedCalls("a", 5*ms, 2*ms, 2*time.Second), callersFinish(), newShare(0.65, 0.85),
	})},
	"a step's replicas are sized to its share": {providers: 1, steps: slices.Concat(running("good", 4), []step{
		release("better", 4, "rollout.steps=10%:3s,50%:3s"), inStep(1), hasReplicas(4, 1), inStep(2), hasReplicas(4, 2), serves(2, 4),
	})},
	"blue/green waits for a person, past the deadline": {providers: 2, steps: slices.Concat(running("good", 2), []step{
		release("better", 2, "rollout.steps=0%:manual"), pacedCalls("a", 10*brisk, 0, 20*time.Second), callersFinish(), newShare(0, 0), inStep(1),
		countAfresh(), pacedCalls("a", brisk, 100*ms, time.Second, newest), callersFinish(), newShare(1, 1),
		steered(promote), inStep(0), steered(promote), serves(2, 2),
	})},
	"an aborted step gets no call, even while old replicas are lacking": {providers: 1, steps: slices.Concat(running("slow", 2), []step{
		release("better", 2, "rollout.steps=0%:manual"), inStep(1), crashReplica("a", 0), wait(time.Second),
		pacedCalls("a", brisk, 50*ms, 2*time.Second), steered(abort), failsWith("aborted"), callersFinish(), newShare(0, 0), serves(1, 2),
	})},
	"an overtaken step gets no call, even while old replicas are lacking": {providers: 1, steps: slices.Concat(running("slow", 2), []step{
		release("better", 2, "rollout.steps=0%:manual"), inStep(1), crashReplica("a", 0), wait(time.Second),
		pacedCalls("a", brisk, 50*ms, 2*time.Second), release("hangs", 2), callersFinish(), newShare(0, 0),
	})},
	"steps survive a restart of every provider": {providers: 3, steps: slices.Concat(running("good", 2), []step{
		release("better", 2, "rollout.steps=0%:2s,50%:20s"), inStep(2), restartAllKeepingStage(), wait(finding),
		pacedCalls("a", brisk, 0, 3*time.Second), callersFinish(), newShare(0.3, 0.7), wait(10 * time.Second), serves(2, 2),
	})},
	"max-error-rate fails a revision that is no worse": {seed: 1, providers: 2, steps: slices.Concat(running("flaky", 1), []step{
		release("flaky", 1, "rollout.max-error-rate=5%"), pacedCalls("a", brisk, 0, 11*time.Second), failsWith("above max-error-rate of 5%"),
	})},
	"max-p99 fails a revision only if it is slower": {providers: 2, steps: slices.Concat(running("good", 1), []step{
		pacedCalls("a", 5*brisk, 200*ms, 8*time.Second),
		release("better", 1, "rollout.max-p99=100ms"), failsWith("took longer than max-p99 of 100ms"),
		release("better", 1, "rollout.max-p99=300ms", "rollout.observe=3s"), passesWith(3, "failed 0 of"),
	})},

	"a broken replica of four leaves the rotation, and is replaced": {providers: 2, steps: slices.Concat(running("good", 4), []step{
		pacedCalls("a", brisk, 30*ms, 21*time.Second), wait(time.Second), spoilReplica("a", 0), countAfresh(),
		reaches("3 available replicas and a reason", func(s *api.FunctionStatus) bool {
			return s.AvailableReplicas == 3 && strings.Contains(s.Reason, "out of rotation")
		}),
		callersFinish(), failedAtMost(19), serves(1, 4),
		wait(time.Minute), countAfresh(), pacedCalls("a", brisk, 30*ms, time.Second), callersFinish(), failedAtMost(0), madeWorkloads(2),
	})},
	"no more than half of the replicas are ejected": {providers: 1, steps: slices.Concat(running("good", 4), []step{
		pacedCalls("a", brisk, 0, 8*time.Second), wait(2 * time.Second),
		spoilReplica("a", 0), wait(time.Second), spoilReplica("a", 1), wait(time.Second), spoilReplica("a", 2),
		keeps("2 available replicas", 2*time.Second, func(s *api.FunctionStatus) bool { return s.AvailableReplicas == 2 }),
	})},
	"no replica is ejected when all fail alike": {providers: 1, steps: slices.Concat(running("good", 4), []step{
		pacedCalls("a", brisk, 30*ms, 6*time.Second), wait(2 * time.Second), setDatabaseDown(true),
		keeps("4 available replicas", 4*time.Second, func(s *api.FunctionStatus) bool { return s.AvailableReplicas == 4 }),
	})},
}

func TestReleases(t *testing.T) { playAll(t, releaseScenarios) }

// release deploys a fixed count with the default window, unless the options say otherwise.
func release(image string, count int, options ...string) step {
	return deploy(0, "a", image, append([]string{fmt.Sprint("scale.min=", count), fmt.Sprint("scale.max=", count), "rollout.observe=10s"}, options...)...)
}

func running(image string, count int, options ...string) []step {
	return []step{release(image, count, options...), serves(1, count), wait(noticing)}
}

func newReplicas(count int) step {
	return reaches(fmt.Sprint(count, " new replicas"), func(s *api.FunctionStatus) bool {
		return s.ObservedRevision == s.Revision && s.UpdatedReplicas >= count
	})
}

func hasReplicas(old, updated int) step {
	return keeps(fmt.Sprintf("%d old and %d new replicas", old, updated), time.Second, func(s *api.FunctionStatus) bool {
		return s.UpdatedReplicas == updated && s.AvailableReplicas == old+updated
	})
}

// inStep waits until a step's replicas are available. Step 0 is the window.
func inStep(number int) step {
	return reaches(fmt.Sprint("step ", number), func(s *api.FunctionStatus) bool {
		stage := s.Rollout.Stage
		return stage != nil && stage.Step == number && (!stage.Until.IsZero() || strings.Contains(s.Rollout.Reason, "rollout promote"))
	})
}

func failsWith(reason string) step {
	return reaches("a failure like "+reason, func(s *api.FunctionStatus) bool {
		return s.Rollout.State == report.Failed && regexp.MustCompile(reason).MatchString(s.Rollout.Reason)
	})
}

func passesWith(revision int, verdict string) step {
	return reaches(fmt.Sprintf("revision %d complete with a verdict like %s", revision, verdict), func(s *api.FunctionStatus) bool {
		return s.Rollout.State == report.Complete && s.Rollout.ServingRevision == revision && regexp.MustCompile(verdict).MatchString(s.Rollout.Verdict)
	})
}

func keptOutput(revision int, text string) step {
	return newStep(func(w *world) {
		history := w.detailedStatus(w.provider(0), "a").History
		if !slices.ContainsFunc(history, func(r api.Revision) bool { return r.Revision == revision && strings.Contains(r.LastOutput, text) }) {
			w.fail(scenarioExpected, "the history is %+v", history)
		}
	}, "expect the last output of revision %d to be kept", revision)
}

func steered(action string) step {
	return newStep(func(w *world) {
		if r := w.steer(1, "a", action); r.status != http.StatusAccepted {
			w.fail(scenarioExpected, "the %s got %s", action, r)
		}
	}, "%s, and expect it to be accepted", action)
}

func restartAllKeepingStage() step {
	return newStep(func(w *world) {
		before, all := *w.status(w.provider(0), "a").Rollout.Stage, w.servingProviders()
		for _, p := range all {
			w.crashProvider(p)
		}
		time.Sleep(2 * time.Second)
		for range all {
			w.startProvider(netip.Addr{})
		}
		if after := w.status(w.provider(0), "a").Rollout.Stage; after == nil || *after != before {
			w.fail(scenarioExpected, "the stage was %+v, and is %+v", before, after)
		}
	}, "crash every provider, start others, and expect the same step and end")
}

func madeWorkloads(count int) step {
	return newStep(func(w *world) {
		w.locked(func() {
			if made := w.function("a").workloads; made != count {
				w.violate(scenarioExpected, "a has had %d workloads", made)
			}
		})
	}, "expect %d workloads to have been made", count)
}

func callersFinish() step {
	return newStep(func(w *world) { w.callers.Wait() }, "the callers finish")
}

func countAfresh() step {
	return newStep(func(w *world) { w.locked(func() { w.counted = len(w.calls) }) }, "count the calls from here")
}

// expectCalls judges the calls since countAfresh: all, and those that each revision ran.
func expectCalls(what string, holds func(all judge.Tally, byRevision map[int]int) bool) step {
	return newStep(func(w *world) {
		w.locked(func() {
			all, byRevision := judge.Tally{}, map[int]int{}
			for _, c := range w.calls {
				if c.number > w.counted {
					all.Add(len(c.runs) == 0 || c.runs[0].Outcome != memory.Answered)
					byRevision[c.revision]++
				}
			}
			if all.Calls == 0 || !holds(all, byRevision) {
				w.violate(scenarioExpected, "%d of %d calls failed, and the revisions ran %v", all.Errors, all.Calls, byRevision)
			}
		})
	}, "expect %s", what)
}

func failedAtMost(count int) step {
	return expectCalls(fmt.Sprintf("at most %d failed calls", count), func(all judge.Tally, _ map[int]int) bool { return all.Errors <= count })
}

func newShare(least, most float64) step {
	return expectCalls(fmt.Sprintf("revision 2 to have run %v to %v of the calls", least, most), func(all judge.Tally, byRevision map[int]int) bool {
		got := float64(byRevision[2]) / float64(all.Calls)
		return least <= got && got <= most
	})
}
