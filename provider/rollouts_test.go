package provider

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func TestUpdateTakesOneStartAndKeepsTheCount(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("lingers", "scale.min=4")
		began := time.Now()
		r.must(p.Update(r.Context(), fn, r.function("two", "scale.min=4", "rollout.observe=0")))
		status := r.awaitRollout(p, report.Complete, r.atLeast(4))
		if took := time.Since(began); took > 3*time.Second || status.UpdatedReplicas != 4 || status.Rollout.ServingRevision != 2 {
			r.Errorf("after %s: %+v", took, status)
		}
	})
}

func TestSurgeLimitsExtraReplicas(t *testing.T) {
	for surge, most := range map[string]int{"1": 5, "50%": 6} {
		inRig(t, func(r *rig) {
			p := r.deployed("one", "scale.min=4")
			r.must(p.Update(r.Context(), fn, r.function("two", "scale.min=4", "rollout.surge="+surge)))
			peak := 0
			r.awaitRollout(p, report.Complete, r.atLeast(4), func(report.Function) {
				total := 0
				for _, w := range r.workloads() {
					total += w.Count
				}
				peak = max(peak, total)
			})
			if peak != most {
				r.Errorf("surge %s ran %d replicas at once, want %d", surge, peak, most)
			}
		})
	}
}

func TestBadUpdateLeavesTheOldReplicasUntouched(t *testing.T) {
	for reason, update := range map[string][]string{
		"exit code 3":     {"crashes"},
		"image not found": {"absent"},
		"not ready after 20s: the function is not listening": {"hangs", "rollout.deadline=20s"},
		"no node has 8 GiB free":                             {"two", "memory=8Gi"},
		"no node has 9 GiB free":                             {"two", "memory=9Gi", "rollout.strategy=recreate"},
		"no node matches node.hostname == z":                 {"two", "node=z"},
		"not ready after 30s: no node has 3 GiB free":        {"two", "memory=3Gi", "rollout.strategy=rolling", "rollout.deadline=30s"},
	} {
		t.Run(reason, func(t *testing.T) {
			inRig(t, func(r *rig) {
				p := r.deployed("one", "scale.min=2", "memory=3Gi")
				if !slices.ContainsFunc(update, func(o string) bool { return strings.HasPrefix(o, "memory") }) {
					update = append(update, "memory=100Mi")
				}
				before, began := r.replicaIDs(), time.Now()
				r.must(p.Update(r.Context(), fn, r.function(update[0], append(update[1:], "scale.min=2")...)))
				status := r.awaitRollout(p, report.Failed, r.atLeast(2))
				if !strings.HasPrefix(status.Rollout.Reason, reason) || status.Rollout.ServingRevision != 1 || time.Since(began) > 35*time.Second {
					r.Errorf("after %s: %+v", time.Since(began), status.Rollout)
				}
				if after := r.replicaIDs(); !slices.Equal(before, after) {
					r.Errorf("replicas went from %v to %v", before, after)
				}
			})
		})
	}
}

func TestAPullCountsAsProgress(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.must(p.Update(r.Context(), fn, r.function("large", "rollout.deadline=10s")))
		r.awaitRollout(p, report.Complete, r.atLeast(1))
	})
}

func TestFirstDeployReportsItsFailureAndKeepsTrying(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.startProvider()
		r.cluster.SetNodeDown(1, true)
		r.must(p.Deploy(r.Context(), fn, r.function("one", "node=b", "rollout.deadline=2s")))
		r.await("it has failed", 5*time.Second, func() bool { return r.status(p).Rollout.State == report.Failed })
		r.cluster.SetNodeDown(1, false)
		r.awaitRollout(p, report.Complete)
	})
}

func TestAFailedRevisionsOutputIsKept(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.must(p.Update(r.Context(), fn, r.function("crashes")))
		r.awaitRollout(p, report.Failed)
		if places, err := p.LogOrigin(r.Context(), fn, 2); err != nil || len(places.Kept) == 0 || !strings.Contains(string(places.Kept[0].Text), "no database") {
			r.Errorf("kept %+v, %v", places.Kept, err)
		}
	})
}

func TestFallbackRemovesAsFewAsWillDo(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=4", "memory=2Gi")
		r.must(p.Update(r.Context(), fn, r.function("two", "scale.min=4", "memory=2Gi")))
		if status := r.awaitRollout(p, report.Complete, r.atLeast(3)); status.Rollout.Strategy != "fallback" || status.UpdatedReplicas != 4 {
			r.Errorf("%+v", status)
		}
	})
}

func TestShortageOfRoomOnlyLimitsTheSurge(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("two", "scale.min=3", "memory=2Gi")
		r.must(p.Update(r.Context(), fn, r.function("one", "scale.min=3", "memory=2Gi")))
		if status := r.awaitRollout(p, report.Complete, r.atLeast(3)); status.Rollout.Strategy != "rolling" {
			r.Errorf("%+v", status)
		}
	})
}

func TestFailedFallbackBringsTheOldRevisionBack(t *testing.T) {
	for _, strategy := range []string{"auto", "recreate"} {
		inRig(t, func(r *rig) {
			p := r.deployed("one", "scale.min=2", "memory=3Gi")
			r.must(p.Update(r.Context(), fn, r.function("crashes", "scale.min=2", "memory=3Gi", "rollout.strategy="+strategy)))
			if status := r.awaitRollout(p, report.Failed); status.Rollout.Reason != "exit code 3" || status.AvailableReplicas != 2 {
				r.Errorf("%s: %+v", strategy, status)
			}
		})
	}
}

func TestRecreateNeverRunsBothRevisions(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("two", "scale.min=3")
		r.must(p.Update(r.Context(), fn, r.function("one", "scale.min=3", "rollout.strategy=recreate")))
		r.awaitRollout(p, report.Complete, func(report.Function) {
			if all := r.workloads(); len(all) == 2 && len(all[0].Replicas) > 0 && len(all[1].Replicas) > 0 {
				r.Fatalf("both run: %+v", all)
			}
		})
	})
}

func TestOnlyAChangeRollsOut(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		before := r.replicaIDs()
		r.must(p.Update(r.Context(), fn, r.function("one")))
		r.must(p.Update(r.Context(), fn, r.function("crashes")))
		r.awaitRollout(p, report.Failed)
		r.must(p.Update(r.Context(), fn, r.function("one")))
		if status := r.awaitRollout(p, report.Complete); status.Revision != 3 || !slices.Equal(before, r.replicaIDs()) {
			r.Errorf("%+v, replicas %v then %v", status, before, r.replicaIDs())
		}

		// An image that is not pinned may have changed.
		for range 2 {
			before = r.replicaIDs()
			r.must(p.Update(r.Context(), fn, r.function("one:local")))
			if r.awaitRollout(p, report.Complete); slices.Equal(before, r.replicaIDs()) {
				r.Error("the replica was not replaced")
			}
		}
	})
}

func TestUpdateAtZeroProvesItselfAndSleepsAgain(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.must(p.Scale(r.Context(), fn, 0))
		r.awaitRollout(p, report.Complete)
		r.must(p.Update(r.Context(), fn, r.function("crashes")))
		r.awaitRollout(p, report.Failed)
		r.must(p.Update(r.Context(), fn, r.function("two")))
		if status := r.awaitRollout(p, report.Complete); status.Replicas != 0 || status.Rollout.ServingRevision != 3 {
			r.Errorf("%+v", status)
		}
	})
}

func TestScaleDuringABadRolloutReachesTheGoodRevision(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.must(p.Update(r.Context(), fn, r.function("hangs")))
		time.Sleep(time.Second)
		r.must(p.Scale(r.Context(), fn, 3))
		r.await("three are available", 2*time.Second, func() bool { return r.status(p).AvailableReplicas == 3 })
		r.must(p.Update(r.Context(), fn, r.function("two")))
		r.awaitRollout(p, report.Complete, r.atLeast(3))
	})
}

func TestHistoryAndUndo(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		if _, err := p.Undo(r.Context(), fn, 0); !errors.Is(err, orchestrators.ErrInvalid) {
			r.Errorf("undo of a first revision: %v", err)
		}
		for range 6 {
			r.must(p.Update(r.Context(), fn, r.function("crashes")))
			r.awaitRollout(p, report.Failed)
		}
		history, err := p.History(r.Context(), fn)
		if err != nil || len(history) != 6 || !history[0].Served || history[5].Number != 7 || history[5].Failure != "exit code 3" {
			r.Errorf("history: %+v, %v", history, err)
		}
		before := r.replicaIDs()
		if restored, err := p.Undo(r.Context(), fn, 0); err != nil || restored != 1 {
			r.Errorf("undo restored %d, %v", restored, err)
		}
		if status := r.awaitRollout(p, report.Complete); status.Spec.Image != "one" || !slices.Equal(before, r.replicaIDs()) {
			r.Errorf("%+v", status)
		}
	})
}

func TestRolloutWaitsForANodeThatIsOnlyDown(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "node=a")
		r.cluster.SetNodeDown(1, true)
		r.must(p.Update(r.Context(), fn, r.function("one", "node=b")))
		time.Sleep(time.Minute)
		if got := r.status(p).Rollout; got.State != report.Progressing || !strings.Contains(got.Reason, "no node matches") {
			r.Errorf("while the node is down the rollout is %+v", got)
		}
		r.cluster.SetNodeDown(1, false)
		r.awaitRollout(p, report.Complete, r.atLeast(1))
	})
}

func TestDrainOfTheServingRevisionIsCalledOffWhenItIsNeededAgain(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=2")
		// A silent provider holds every drain up.
		r.startProvider().kill()
		r.must(p.Update(r.Context(), fn, r.function("two", "scale.min=2", "rollout.strategy=recreate")))
		r.await("the old replicas are withdrawn", time.Second, func() bool { return r.status(p).AvailableReplicas == 0 })
		r.must(p.Update(r.Context(), fn, r.function("hangs", "scale.min=2", "rollout.deadline=20s")))
		r.await("they are back", time.Second, func() bool { return r.status(p).AvailableReplicas == 2 })
		r.awaitRollout(p, report.Failed, r.atLeast(2))
	})
}
