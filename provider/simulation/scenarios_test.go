package simulation

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// scenarios are fixed histories of the function a, which once went wrong. Every invariant holds in them too.
var scenarios = map[string]history{
	"a refresh that fails backs off": {providers: 1, steps: []step{
		deploy(0, "a", "good", "scale.min=2"), serves(1, 2),
		setImageMissing("good", true), sickenReplica("a", 0), wait(time.Minute),
		setImageMissing("good", false),
	}},
	"old replicas return when new ones stop being ready": {providers: 1, steps: []step{
		deploy(0, "a", "good", "scale.min=4"), serves(1, 4),
		deploy(0, "a", "slow", "scale.min=4", "rollout.surge=1", "rollout.deadline=5m"),
		reaches("3 updated replicas", func(s *api.FunctionStatus) bool { return s.UpdatedReplicas == 3 }),
		wait(500 * time.Millisecond), sickenReadyReplicas("slow"), wait(2 * time.Second),
		reaches("4 available replicas", func(s *api.FunctionStatus) bool { return s.AvailableReplicas >= 4 }),
		remove(0, "a"),
	}},
	"a revision's bounds wait until it serves": {providers: 1, steps: []step{
		deploy(0, "a", "good", "scale.min=3"), serves(1, 3),
		deploy(0, "a", "hangs", "scale.max=1"),
		keeps("3 available replicas", 12*time.Second, func(s *api.FunctionStatus) bool { return s.AvailableReplicas == 3 }),
	}},
	"an undo of an undo is refused": {providers: 2, steps: []step{
		deploy(0, "a", "good"), serves(1, 1), deploy(0, "a", "better"), serves(2, 1),
		undoRestores(0, 1), serves(3, 1), undoIsRefused(),
	}},
	"an undo never goes to a revision that was undone": {providers: 1, steps: []step{
		deploy(0, "a", "good"), serves(1, 1), deploy(0, "a", "better"), serves(2, 1),
		undoRestores(0, 1), deploy(0, "a", "slow"), serves(4, 1), undoRestores(0, 1, 3),
	}},
	"bad deploys leave the last good revision in the history": {providers: 1, steps: slices.Concat(
		[]step{deploy(0, "a", "good"), serves(1, 1), deploy(0, "a", "better"), serves(2, 1)},
		slices.Repeat([]step{deploy(0, "a", "absent"), wait(time.Second)}, 5),
		[]step{undoRestores(1, 1)},
	)},
	"a full cluster scales down whichever replica the platform will stop": {providers: 1, uncertainStops: true, steps: []step{
		deploy(0, "a", "good", "memory=3Gi"), serves(1, 1), scale(0, "a", 2), serves(1, 2),
		steadyCalls(0, "a", 1, 700*time.Millisecond, 10*time.Second), serves(1, 1),
	}},
	"a wake just after another provider's sleep is not taken for tampering": {providers: 3, steps: slices.Concat(
		[]step{deploy(0, "a", "good", "scale.min=0"), serves(1, 0)},
		slices.Repeat([]step{burst(1, "a", 1, 0), serves(1, 1), serves(1, 0), burst(2, "a", 1, 0), serves(1, 1), serves(1, 0)}, 4),
	)},
	"a failed revision leaves even if the count does not fit": {providers: 1, uncertainStops: true, steps: []step{
		deploy(0, "a", "good", "scale.min=3", "memory=3Gi"), wait(time.Second),
		deploy(0, "a", "better", "scale.min=3", "memory=1Gi", "rollout.strategy=rolling"),
		reaches("a failed rollout", func(s *api.FunctionStatus) bool { return s.Rollout.State == report.Failed }),
		reaches("only the 2 old replicas", func(s *api.FunctionStatus) bool { return s.UpdatedReplicas == 0 && s.AvailableReplicas == 2 }),
	}},

	"a held call wakes its function": {providers: 2, steps: []step{
		deploy(0, "a", "slow", "scale.min=0"), serves(1, 0), burst(1, "a", 1, 0), serves(1, 1), serves(1, 0),
	}},
	"load at one provider keeps the others from scaling down": {providers: 3, steps: []step{
		deploy(0, "a", "good", "scale.min=0"), serves(1, 1), steadyCalls(2, "a", 3*perReplica, time.Second, 15*time.Second), serves(1, 3),
		keeps("3 replicas", 10*time.Second, func(s *api.FunctionStatus) bool { return s.Replicas >= 3 }), serves(1, 0),
	}},
	"a drain waits for the calls of every provider": {providers: 2, steps: []step{
		deploy(0, "a", "good"), serves(1, 1), burst(0, "a", 1, 3*time.Second), burst(1, "a", 1, 7*time.Second), wait(time.Millisecond),
		deploy(0, "a", "better"), serves(2, 1),
	}},
}

func TestScenarios(t *testing.T) { playAll(t, scenarios) }

func playAll(t *testing.T, scenarios map[string]history) {
	for name, h := range scenarios {
		t.Run(name, func(t *testing.T) {
			if r := h.play(t); r.violation != nil {
				t.Error(r.report(h))
			}
		})
	}
}

// reaches waits for a status, for as long as anything short of a deadline should take.
func reaches(what string, is func(*api.FunctionStatus) bool) step {
	return newStep(func(w *world) {
		var status *api.FunctionStatus
		if !w.await(30*time.Second, 50*time.Millisecond, func() bool {
			status = w.status(w.provider(0), "a")
			return status != nil && is(status)
		}) {
			w.fail(scenarioExpected, "a never had %s: %+v", what, status)
		}
	}, "expect %s", what)
}

func keeps(what string, lasting time.Duration, is func(*api.FunctionStatus) bool) step {
	return newStep(func(w *world) {
		w.await(lasting, 100*time.Millisecond, func() bool {
			if status := w.status(w.provider(0), "a"); status == nil || !is(status) {
				w.fail(scenarioExpected, "a did not keep %s: %+v", what, status)
			}
			return false
		})
	}, "expect %s for %s", what, lasting)
}

func serves(revision, count int) step {
	return reaches(fmt.Sprintf("revision %d serving with %d replicas", revision, count), func(s *api.FunctionStatus) bool {
		return s.Rollout.ServingRevision == revision && s.Replicas == count && s.AvailableReplicas == count
	})
}

// sickenReadyReplicas spares those of the image that have only just started.
func sickenReadyReplicas(image string) step {
	return newStep(func(w *world) {
		for _, workload := range w.workloads(owner("a")) {
			for _, r := range workload.Replicas {
				if w.platform.Spec(workload.ID).Image == image && time.Since(r.StartedAt) > images[image].Listen {
					w.cluster.Sicken(r.ID)
				}
			}
		}
	}, "the ready replicas of %s fall sick", image)
}

// undoRestores takes any of the revisions.
func undoRestores(to int, revisions ...int) step {
	return newStep(func(w *world) {
		var undone api.Undone
		if r := w.undo(0, "a", to); json.Unmarshal([]byte(r.body), &undone) != nil || !slices.Contains(revisions, undone.Restored) {
			w.fail(scenarioExpected, "the undo got %s", r)
		}
	}, "undo to %d, and expect one of the revisions %v", to, revisions)
}

func undoIsRefused() step {
	return newStep(func(w *world) {
		if r := w.undo(1, "a", 0); r.status < http.StatusBadRequest || !strings.Contains(r.body, "--to") {
			w.fail(scenarioExpected, "the undo got %s", r)
		}
	}, "undo, and expect a refusal that names --to")
}
