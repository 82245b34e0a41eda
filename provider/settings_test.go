package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func TestMissingLoginHoldsARotationBackUntilItReturns(t *testing.T) {
	inRig(t, func(r *rig) {
		login := &orchestrators.RegistryLogin{Password: "secret"}
		r.images = fakeImages{login: login}
		p := r.startProvider()
		r.must(p.CreateSecret(r.Context(), named("key"), []byte("first")))
		r.must(p.Deploy(r.Context(), fn, r.function("one", "secret=key")))
		r.awaitRollout(p, report.Complete)
		p.kill()

		r.images = fakeImages{}
		p, before := r.startProvider(), r.replicaIDs()
		r.must(p.UpdateSecret(r.Context(), named("key"), []byte("next")))
		time.Sleep(time.Minute)
		if status := r.status(p); !strings.Contains(status.Reason, "has no login") || status.Rollout.State != report.Progressing || !slices.Equal(before, r.replicaIDs()) {
			r.Errorf("%+v, replicas %v then %v", status, before, r.replicaIDs())
		}

		r.images = fakeImages{login: login}
		p = r.startProvider()
		r.awaitRollout(p, report.Complete, r.atLeast(1))
		if got := r.platform.Spec(r.workloads()[0].ID).Login; got != login || slices.Equal(before, r.replicaIDs()) {
			r.Errorf("the workload has the login %v and the replicas %v", got, r.replicaIDs())
		}
	})
}

func TestPullThatHangsEndsTheRollout(t *testing.T) {
	inRig(t, func(r *rig) {
		p, began := r.deployed("one"), time.Now()
		r.must(p.Update(r.Context(), fn, r.function("never-pulled", "rollout.deadline=2m")))
		status := r.awaitRollout(p, report.Failed, r.atLeast(1))
		if took := time.Since(began); took > 4*time.Minute+time.Second || !strings.HasSuffix(status.Rollout.Reason, "pulling the image") {
			r.Errorf("after %s: %+v", took, status.Rollout)
		}
	})
}

func TestFactorZeroTurnsOffOnlyAutoscaling(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.factor=0", "scale.max=4", "scale.down.window=1s")
		r.must(p.Scale(r.Context(), fn, 3))
		p.kill()
		p = r.startProvider()
		time.Sleep(time.Minute)
		if status := r.awaitRollout(p, report.Complete); status.Replicas != 3 {
			r.Errorf("the count is %d", status.Replicas)
		}
		if err := p.Scale(r.Context(), fn, 5); !errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), "maximum of 4") {
			r.Errorf("above the maximum: %v", err)
		}
		r.must(p.Update(r.Context(), fn, r.function("one", "scale.factor=0", "scale.min=2")))
		if status := r.awaitRollout(p, report.Complete); status.Replicas != 2 {
			r.Errorf("with a new minimum of 2 the count is %d", status.Replicas)
		}
	})
}

func TestLabelsCountOnceTheirRevisionServes(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=3")
		r.must(p.Update(r.Context(), fn, r.function("hangs", "scale.max=1", "rollout.deadline=20s")))
		r.awaitRollout(p, report.Failed, r.atLeast(3))
		for label, want := range map[string]int{"scale.max=1": 1, "scale.min=5": 5} {
			r.must(p.Update(r.Context(), fn, r.function("two", label)))
			r.await("it is complete", time.Minute, func() bool { return r.status(p).Rollout.State == report.Complete })
			if status := r.status(p); status.Replicas != want || status.UpdatedReplicas != want {
				r.Errorf("with %s: %+v", label, status)
			}
		}
	})
}

func TestProvidersRecordThatIsLostIsPutBack(t *testing.T) {
	for _, data := range []string{"", "garbage", "1\nnot gzip"} {
		inRig(t, func(r *rig) {
			first, second := r.startProvider(), r.startProvider()
			time.Sleep(time.Second)
			stored, err := r.platform.GetRecord(r.Context(), orchestrators.MembersRecord)
			r.must(err)
			if stored.Data = []byte(data); data == "" {
				err = r.platform.DeleteRecord(r.Context(), stored.Key, stored.Version)
			} else {
				_, err = r.platform.PutRecord(r.Context(), stored)
			}
			r.must(err)
			r.await("the record lists both", 5*time.Second, func() bool {
				if first.peers.Alone() || second.peers.Alone() {
					r.Fatal("a provider believes that it is alone")
				}
				stored, _ := r.platform.GetRecord(r.Context(), orchestrators.MembersRecord)
				providers, err := record.Decode[record.Providers](stored.Data)
				return err == nil && len(providers.Members) == 2
			})
		})
	}
}

func TestProviderThatCannotOpenARecordLetsNoDrainEnd(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		stored, err := r.platform.GetRecord(r.Context(), orchestrators.RecordKey("function-"+record.Handle(fn)))
		r.must(err)
		stored.Data = []byte("99\nof a later release")
		stored, err = r.platform.PutRecord(r.Context(), stored)
		r.must(err)
		if _, err := p.reconciler.Undrained(r.Context(), record.Owner(fn), stored.Version); err == nil || r.status(p).AvailableReplicas != 1 {
			r.Errorf("it answered, with %+v", r.status(p))
		}
	})
}

func TestFunctionDoesNotSleepAtOnceWhenAProviderLeaves(t *testing.T) {
	inRig(t, func(r *rig) {
		stays, leaves := r.deployed("one", "scale.zero=true", "scale.zero-duration=30s"), r.startProvider()
		time.Sleep(15 * time.Second)
		leaves.kill()
		r.must(leaves.peers.Leave(r.Context()))
		if took := r.await("it sleeps", time.Minute, func() bool { return r.status(stays).Replicas == 0 }); took < 30*time.Second {
			r.Errorf("it slept %s after a provider left, whose calls are unknown", took)
		}
	})
}

func TestWorkloadThatThePlatformRefusesIsTriedWithABackOff(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.startProvider()
		r.must(p.CreateSecret(r.Context(), named("key"), []byte("value")))
		values, err := r.platform.ListSecrets(r.Context())
		r.must(errors.Join(err, r.platform.RemoveSecret(r.Context(), values[0])))
		r.must(p.Deploy(r.Context(), fn, r.function("one", "secret=key")))
		time.Sleep(time.Minute)
		if creates := r.creates.Load(); creates > 50 || r.status(p).Rollout.State != report.Failed {
			r.Errorf("it was tried %d times in a minute, and the rollout is %+v", creates, r.status(p).Rollout)
		}
	})
}

func TestDeployIsLeftToAProviderThatHasItsLogin(t *testing.T) {
	inRig(t, func(r *rig) {
		login := &orchestrators.RegistryLogin{Password: "secret"}
		r.images = fakeImages{login: login}
		slow := r.startProvider()
		r.images = fakeImages{}
		r.startProvider()
		slow.driver.SetFaults(memory.Faults{Lag: 300 * time.Millisecond})
		for i, write := range []func(context.Context, spec.ID, *spec.Spec) error{slow.Deploy, slow.Update, slow.Update} {
			r.must(write(r.Context(), fn, r.function("one", fmt.Sprint("scale.max=", i+1))))
			r.awaitRollout(slow, report.Complete)
			if got := r.platform.Spec(r.workloads()[0].ID).Login; got != login {
				r.Fatalf("revision %d runs with the login %v", i+1, got)
			}
		}
	})
}

func TestUndoPassesOverARevisionOfTheSameCode(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		for _, update := range []struct {
			image string
			state report.RolloutState
		}{{"two", report.Complete}, {"crashes", report.Failed}, {"two", report.Complete}} {
			r.must(p.Update(r.Context(), fn, r.function(update.image)))
			r.awaitRollout(p, update.state)
		}
		if restored, err := p.Undo(r.Context(), fn, 0); restored != 1 {
			r.Errorf("restored revision %d (error: %v)", restored, err)
		}
	})
}

func TestRedeployTakesUpPlatformsOnlyIfTheyMatter(t *testing.T) {
	for arch, revision := range map[string]int{"amd64": 1, "arm64": 2} {
		inRig(t, func(r *rig) {
			r.deployed("one").kill()
			r.images.platforms = []orchestrators.Platform{{OS: "linux", Arch: arch}}
			p := r.startProvider()
			r.must(p.Update(r.Context(), fn, r.function("one")))
			if got := r.status(p).Revision; got != revision {
				r.Errorf("with an image for %s, the newest revision is %d", arch, got)
			}
		})
	}
}
