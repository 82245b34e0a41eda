package simulation

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

type invariant string

const (
	callsSucceed     invariant = "no call fails, unless a fault hit its replica or provider"
	callsRunOnce     invariant = "no call runs twice"
	heldCallsWake    invariant = "a held call wakes its function, and is served"
	drainsWait       invariant = "no replica is stopped while it has calls, or could get one"
	staysAvailable   invariant = "the available count never falls below what the rollout promises"
	loadIsShared     invariant = "load at any provider keeps the count up"
	workIsBounded    invariant = "the workloads made and the writes are bounded"
	writesAreKept    invariant = "a user's write is accepted and kept"
	rolloutsEnd      invariant = "every rollout ends"
	nothingIsLeft    invariant = "nothing is left over"
	peersNeedKey     invariant = "a provider tells nothing to one without the key"
	providersRun     invariant = "a provider starts, and runs until it is stopped"
	noFalseAlarms    invariant = "a provider logs no error, and blames nobody for its peers' writes"
	damageIsBounded  invariant = "a revision that always fails beside a healthy one fails few calls, and is rolled back at once"
	oldReplicasStay  invariant = "where there is room, the old replicas stay until the verdict"
	nothingLeaks     invariant = "no call goes to a revision at 0%, or to one that was rolled back"
	undoSkipsFailed  invariant = "a plain undo never goes to a revision that was rolled back"
	halfStay         invariant = "at most half of a revision's replicas are ejected"
	scenarioExpected invariant = "the scenario goes as written"
)

type violation struct {
	broken invariant
	detail string
}

const (
	// catchUp is the longest that a provider takes to see the cluster again once it can.
	catchUp = 4 * time.Second
	// finding is the longest that a provider takes to see that a new replica is healthy.
	finding = 750 * time.Millisecond
	// startGrace is how long a provider takes a sick replica that it has never seen healthy to be starting.
	startGrace = time.Minute + 5*time.Second
	// noticing is the longest that a provider takes to see that a replica has failed.
	noticing = 2 * time.Second
	// reporting is the longest that one provider's load takes to reach another's decision.
	reporting = 1500 * time.Millisecond
)

// The checks of events run under the world's lock.

// blindSince reports whether p may have been behind the cluster at any time since t.
func (p *process) blindSince(t time.Time) bool { return p.cutOff.since(t.Add(-catchUp)) }

func (w *world) anyBlindSince(t time.Time) bool {
	return slices.ContainsFunc(w.providers, func(p *process) bool { return !p.crashed && p.blindSince(t) })
}

// checkRun judges a call as its replica saw it.
func (w *world) checkRun(c *call, run memory.Call) {
	switch {
	case len(c.runs) > 1:
		w.violate(callsRunOnce, "%s ran on %s and on %s", c, c.runs[0].Replica, run.Replica)
	case run.Workload.Owner() != owner(c.function.name):
		w.violate(callsSucceed, "%s ran on %s", c, run.Workload)
	case run.Stopping && !c.provider.crashed && !c.provider.blindSince(c.began):
		w.violate(drainsWait, "%s was on %s after it was told to stop, and was %s", c, run.Replica, run.Outcome)
	}
}

// checkReply judges a call as its caller saw it.
func (w *world) checkReply(c *call, r reply) {
	f, ran := c.function, len(c.runs) > 0
	switch {
	case ran && c.runs[0].Outcome == memory.Answered && r.err == nil && r.status == http.StatusOK && r.body == c.id:
	case r.err == nil && r.status == http.StatusOK:
		w.violate(callsSucceed, "%s got %s, which no replica gave it", c, r)
	case c.provider.crashed:
	case ran && c.runs[0].Outcome != memory.Answered:
		// The replica's own failure. If it was stopped, checkRun has judged that.
	case !ran && r.status == http.StatusBadGateway && time.Since(f.replicaFailedAt) == 0:
		// It died with the request unread.
	case !ran && r.status == http.StatusNotFound && f.absent.since(c.began):
	case !ran && r.status == http.StatusNotFound && c.provider.blindSince(c.began):
	case !ran && r.status == http.StatusNotFound && f.absent.since(c.began.Add(-hearing)) && c.began.Sub(w.providersChangedAt) < hearing:
		// It has yet to hear that another provider runs, and so trusts its memory.
	case !ran && r.status == http.StatusServiceUnavailable:
		if !w.couldLackReplicas(f, c.began) {
			w.violate(heldCallsWake, "%s got %s", c, r)
		}
	default:
		w.violate(callsSucceed, "%s got %s; the replicas saw %+v", c, r, c.runs)
	}
}

// couldLackReplicas reports whether anything since t could have kept the function from having a replica.
func (w *world) couldLackReplicas(f *function, t time.Time) bool {
	return f.unproven.since(t) || w.anyBlindSince(t) || t.Sub(f.sickenedAt) < startGrace || slices.ContainsFunc(f.images, func(image string) bool {
		return w.imageMissing[image] != nil && w.imageMissing[image].since(t)
	})
}

// checkAvailability judges a write by the healthy replicas that it leaves in rotation.
func (w *world) checkAvailability(f *function, before *record.Function, healthy memory.Healthy) {
	after := f.stored
	inRotation := func(f *record.Function, healthyFor time.Duration) (count int) {
		for _, workload := range f.Workloads {
			for id, since := range healthy[workload.ID] {
				if !workload.Withdrawn(id) && time.Since(since) >= healthyFor {
					count++
				}
			}
		}
		return count
	}
	// A replica is not available until the writer has probed it.
	had, left := inRotation(before, finding), inRotation(after, 0)
	promised := min(had, after.Replicas)
	_, canary := canaryPercent(before)
	switch {
	case after.Rollout.Strategy == spec.Recreate || after.Rollout.FellBack:
		// Old replicas go first, and calls are held.
		return
	case canary && after.Target != before.Target:
		// A canary that is given up does not make up for old replicas.
		return
	case before.OnTrial() && after.Target == after.Serving && strings.Contains(after.Failure(), " calls with ") && len(healthy[after.Serving]) == 0:
		// A revision that fails its calls gets no more, though the old one is still waking.
		return
	case time.Since(f.replicaFailedAt) < noticing || w.anyBlindSince(time.Now()):
		// The writer may have counted on a replica that is no longer there.
		return
	case scalesDown(after):
		// Every replica that the platform might stop is drained, but never all.
		promised = min(promised, 1)
	case after.Target == after.Serving && slices.ContainsFunc(after.Workloads, func(w record.Workload) bool { return w.Cap != nil }):
		// The count does not fit, and a failed revision is not kept to make it up.
		promised = min(promised, 1)
	}
	if left < promised {
		w.violate(staysAvailable, "a write took %s from %d available replicas to %d, and it should have %d", f.name, had, left, after.Replicas)
	}
}

// scalesDown reports whether the target is draining because fewer replicas are wanted.
func scalesDown(f *record.Function) bool {
	target := f.Workload(f.Target)
	return target != nil && target.Shrinking()
}

// checkScaleDown judges a count that has just fallen by the calls that were open a moment ago.
func (w *world) checkScaleDown(f *function) {
	if f.userWrites || w.anyBlindSince(time.Now().Add(-idleWindow)) {
		return
	}
	// Load is a mean over a second.
	to := time.Now().Add(-reporting)
	from := to.Add(-reporting)
	calls := 0
	for _, c := range w.calls {
		counts := c.function == f && !f.absent.since(c.began) && !c.provider.crashed && !c.provider.stopping
		if counts && c.began.Before(from) && (c.ended.IsZero() || c.ended.After(to)) {
			calls++
		}
	}
	needed := (calls + perReplica - 1) / perReplica
	for _, revision := range f.stored.Revisions {
		needed = min(needed, revision.Spec.Scaling.Max)
	}
	if f.stored.Replicas < needed {
		w.violate(loadIsShared, "%s was scaled to %d, though it had %d calls open a moment ago", f.name, f.stored.Replicas, calls)
	}
}

// checkBounds allows for what each step can cause, and for slow retries.
func (w *world) checkBounds(f *function) {
	allowance := w.steps + int(time.Since(w.began)/(10*time.Second))
	if f.workloads > 4+allowance || f.writes > 60+15*allowance {
		w.violate(workIsBounded, "after %d steps, %s has had %d workloads and %d writes", w.steps, f.name, f.workloads, f.writes)
	}
}

// checkLog relies on nobody in a history touching a workload by hand.
func (w *world) checkLog(line string) {
	if strings.HasPrefix(line, "[ERROR]") || strings.Contains(line, "by hand") {
		w.violate(noFalseAlarms, "%s", line)
	}
}

// The rest ask the providers, and run without the lock.

func (w *world) checkPeerKey(p *process) {
	for _, headers := range []string{"", "Authorization: Bearer guess\r\n"} {
		if r := w.send(p, metricsPort, request{method: http.MethodGet, path: "/peer/load", headers: headers}); r.status != http.StatusUnauthorized {
			w.fail(peersNeedKey, "%s answered %s", p.name, r)
		}
	}
}

// checkSettles waits, with no fault left, until every function is at rest and nothing is written.
func (w *world) checkSettles() {
	var why string
	settled := w.await(3*time.Minute, time.Second, func() bool {
		why = ""
		w.locked(func() {
			if time.Since(w.lastWrite) < idleWindow+time.Second {
				why = "the providers are still writing"
			}
		})
		for _, name := range functionNames {
			for _, p := range w.servingProviders() {
				if why == "" {
					why = w.unsettled(p, w.function(name))
				}
			}
		}
		return why == ""
	})
	if !settled {
		w.fail(rolloutsEnd, "%s", why)
	}
}

// unsettled says why a function is not at rest in one provider's eyes, or nothing. It promotes a step that waits for a person.
func (w *world) unsettled(p *process, f *function) string {
	status, workloads := w.status(p, f.name), w.workloads(owner(f.name))
	switch {
	case f.accepted == nil && status == nil && len(workloads) == 0:
		return ""
	case f.accepted == nil:
		return fmt.Sprintf("%s was deleted, but has the workloads %+v and at %s the status %+v", f.name, workloads, p.name, status)
	case status == nil || !f.undone && status.EnvVars["deployment"] != f.accepted.number:
		return fmt.Sprintf("%s does not have the last deploy of %s: %+v", p.name, f.name, status)
	}
	rollout := status.Rollout
	if rollout.Stage != nil && rollout.Stage.Manual {
		w.steer(0, f.name, promote)
	}
	if len(workloads) == 1 && rollout.ServingRevision > 0 {
		if image := w.platform.Spec(workloads[0].ID).Image; slices.Contains([]string{"crashes", "hangs", "absent"}, image) {
			return fmt.Sprintf("%s is left serving the image %s", f.name, image)
		}
	}
	if rollout.State == report.Failed && rollout.ServingRevision == 0 && len(workloads) > 1 &&
		len(workloads) <= 1+status.AvailableReplicas && status.AvailableReplicas <= status.Replicas {
		// With no good revision to go back to, ready replicas of one that was overtaken go on serving.
		return ""
	}
	// A replica that failed its last call stays out of rotation until more calls come.
	var ejected map[int]int
	if status.UnavailableReplicas > 0 {
		_, ejected = w.rotation(p, f.name)
	}
	if rollout.State != report.Progressing && len(workloads) == 1 && workloads[0].Count == status.Replicas &&
		(rollout.State == report.Failed || rollout.ServingRevision == status.Revision) &&
		(rollout.ServingRevision == 0 || status.AvailableReplicas+ejected[rollout.ServingRevision] == status.Replicas || workloads[0].Unplaced != nil) {
		return ""
	}
	return fmt.Sprintf("at %s, %s has %d of %d available and %+v; its workloads are %+v",
		p.name, f.name, status.AvailableReplicas, status.Replicas, status.Progress, workloads)
}

// checkServes calls each function that has ever had a good revision, which checkReply judges.
func (w *world) checkServes() {
	for n, name := range functionNames {
		if status := w.status(w.provider(n), name); status != nil && status.Rollout.ServingRevision > 0 {
			w.call(n, name, 0)
		}
	}
}

// checkNothingIsLeft deletes all that users made.
func (w *world) checkNothingIsLeft() {
	for _, name := range functionNames {
		remove(0, name).do(w)
	}
	w.writeSecret(0, http.MethodDelete)
	var left []string
	gone := w.await(2*time.Minute, 500*time.Millisecond, func() bool {
		left = nil
		records, _ := w.platform.ListRecords(context.Background(), func(orchestrators.RecordKey, orchestrators.Version) bool { return true })
		for _, r := range records {
			if r.Key != orchestrators.MembersRecord {
				left = append(left, "record "+string(r.Key))
			}
		}
		values, _ := w.platform.ListSecrets(context.Background())
		for _, id := range values {
			left = append(left, "secret "+string(id))
		}
		for _, workload := range w.workloads() {
			left = append(left, "workload "+string(workload.ID))
		}
		return len(left) == 0
	})
	if !gone {
		w.fail(nothingIsLeft, "%v", left)
	}
}
