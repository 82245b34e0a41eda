package provider

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func TestIdleFunctionScalesDownThenSleeps(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.zero=true", "scale.zero-duration=3m")
		r.must(p.Scale(r.Context(), fn, 5))
		down := r.await("it has one replica", 2*time.Minute, func() bool { return r.status(p).Replicas == 1 })
		asleep := down + r.await("it sleeps", 3*time.Minute, func() bool { return r.status(p).Replicas == 0 })
		if down.Round(5*time.Second) != time.Minute || asleep.Round(5*time.Second) != 3*time.Minute {
			r.Errorf("scaled down after %s and slept after %s", down, asleep)
		}
		r.awaitRollout(p, report.Complete)
	})
}

func TestSickReplicaLeavesTheCountAndIsReplaced(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=3")
		sick := r.replicaIDs()[0]
		r.cluster.Sicken(sick)
		r.await("it is not counted", 3*time.Second, func() bool { return r.status(p).AvailableReplicas == 2 })
		r.await("it has gone", 30*time.Second, func() bool {
			r.atLeast(2)(r.status(p))
			return !slices.Contains(r.replicaIDs(), sick)
		})
		r.awaitRollout(p, report.Complete)
	})
}

func TestChangesByHandArePutRight(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=2")
		for _, count := range []int{5, 2} {
			w := r.workloads()[0]
			r.must(r.platform.ScaleWorkload(r.Context(), w.ID, w.Version, count+1))
			r.await("the count is back", 2*time.Second, func() bool { return r.workloads()[0].Count == 2 })
			r.awaitRollout(p, report.Complete)
		}
		stray := orchestrators.WorkloadSpec{ID: "stray-aaaaaaaaaa-bbbbbb", Image: "one"}
		r.must(r.platform.CreateWorkload(r.Context(), stray, 1))
		r.await("the stray has gone", 2*time.Second, func() bool { return len(r.workloads()) == 1 })
	})
}

func TestOutageRemovesNothingAndFindsNothingMissing(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=2")
		before := r.replicaIDs()
		p.driver.SetFaults(memory.Faults{Cut: true})
		time.Sleep(2 * time.Minute)
		r.atLeast(2)(r.status(p))
		if err := p.Scale(r.Context(), fn, 3); !errors.Is(err, orchestrators.ErrUnavailable) {
			r.Errorf("a write in an outage: %v", err)
		}
		p.driver.SetFaults(memory.Faults{})
		time.Sleep(5 * time.Second)
		if after := r.replicaIDs(); !slices.Equal(before, after) {
			r.Errorf("replicas went from %v to %v", before, after)
		}
	})
}

func TestRecordsThatCannotBeOpenedAreLeftAlone(t *testing.T) {
	for data, message := range map[string]string{"99\nof a later release": "format 99", "garbage": "damaged", "1\nnot gzip": "damaged"} {
		inRig(t, func(r *rig) {
			r.deployed("one").kill()
			stored, err := r.platform.GetRecord(r.Context(), orchestrators.RecordKey("function-"+record.Handle(fn)))
			r.must(err)
			stored.Data = []byte(data)
			stored, err = r.platform.PutRecord(r.Context(), stored)
			r.must(err)

			p := r.startProvider()
			r.must(p.Deploy(r.Context(), named("other"), r.function("one")))
			time.Sleep(2 * time.Minute)
			_, statusErr := p.Status(r.Context(), fn)
			for _, err := range []error{statusErr, p.Delete(r.Context(), fn), p.Deploy(r.Context(), fn, r.function("one"))} {
				if err == nil || !strings.Contains(err.Error(), message) {
					r.Errorf("got %v, want it to say %q", err, message)
				}
			}
			now, err := r.platform.GetRecord(r.Context(), stored.Key)
			if all := p.All(); err != nil || now.Version != stored.Version || len(r.replicaIDs()) != 1 || len(all) != 1 || all[0].AvailableReplicas != 1 {
				r.Errorf("record %+v, %v; functions %+v", now, err, all)
			}
		})
	}
}

func TestSecretRotationRollsItsUsersAndFreesTheOldValue(t *testing.T) {
	inRig(t, func(r *rig) {
		key := named("tls.key")
		p := r.startProvider()
		r.must(p.CreateSecret(r.Context(), key, []byte("first")))
		r.must(p.Deploy(r.Context(), fn, r.function("one", "secret=tls.key")))
		r.awaitRollout(p, report.Complete)
		values := func() []orchestrators.SecretID {
			ids, err := r.platform.ListSecrets(r.Context())
			r.must(err)
			return ids
		}

		for _, replicas := range []int{1, 0} {
			r.must(p.Scale(r.Context(), fn, replicas))
			r.awaitRollout(p, report.Complete)
			old := values()[0]
			r.must(p.UpdateSecret(r.Context(), key, []byte("next")))
			r.awaitRollout(p, report.Complete, r.atLeast(replicas))
			r.await("the old value has gone", 2*time.Second, func() bool { return !slices.Contains(values(), old) })
			if mounted := r.platform.Spec(r.workloads()[0].ID).Secrets[0].ID; mounted != values()[0] {
				r.Errorf("the workload mounts %s, and the value is %s", mounted, values())
			}
		}

		if err := p.DeleteSecret(r.Context(), key); !errors.Is(err, orchestrators.ErrConflict) || !strings.HasSuffix(err.Error(), "in use by fn") {
			r.Errorf("deleting a secret in use: %v", err)
		}
		r.must(p.Delete(r.Context(), fn))
		r.must(p.DeleteSecret(r.Context(), key))
		r.await("no value is left", 2*time.Second, func() bool { return len(values()) == 0 })
	})
}

func TestProvidersThatDisagreeOnTheLoginRollOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		old := r.deployed("one")
		r.images = fakeImages{login: &orchestrators.RegistryLogin{Password: "new"}}
		young := r.startProvider()
		time.Sleep(time.Minute)
		r.awaitRollout(old, report.Complete)
		made := young.store.Functions.Cached(record.Handle(fn)).Value.WorkloadsMade
		if login := r.platform.Spec(r.workloads()[0].ID).Login; made != 2 || login == nil || login.Password != "new" {
			r.Errorf("made %d workloads, the last with login %+v", made, login)
		}
	})
}

func TestASurvivorFinishesTheRolloutOnceTheLeaseEnds(t *testing.T) {
	inRig(t, func(r *rig) {
		first := r.deployed("one", "scale.min=2")
		second := r.startProvider()
		r.must(first.Update(r.Context(), fn, r.function("two", "scale.min=2")))
		first.kill()
		time.Sleep(time.Second)
		began := time.Now()
		r.awaitRollout(second, report.Complete, r.atLeast(2))
		if took := time.Since(began); took < 5*time.Second || took > 15*time.Second {
			r.Errorf("the old replicas went after %s, and the lease is about 10s", took)
		}
	})
}

func TestStatusSaysWhatStopsTheLoop(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.must(p.Scale(r.Context(), fn, 2))
		p.driver.SetFaults(memory.Faults{Cut: true})
		r.await("the status names the outage", time.Second, func() bool { return r.status(p).Reason == "the orchestrator did not answer" })
		p.driver.SetFaults(memory.Faults{})
		if status := r.awaitRollout(p, report.Complete); status.Reason != "" {
			r.Errorf("afterwards the reason is still %q", status.Reason)
		}
	})
}
