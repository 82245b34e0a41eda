package provider

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const testProfiles = `
profiles:
  db:     {namespaces: openfaas-fn, services: [redis]}
  files:  {namespaces: openfaas-fn, volumes: [{source: files, target: /data, node: b}]}
  reader: {namespaces: openfaas-fn, volumes: [{source: files, target: /data, node: b, readOnly: true}]}
  shop:   {namespaces: shop, user: "7"}
`

// inProfilesRig has a file of testProfiles, a service redis on port 1, and a secret key.
func inProfilesRig(t *testing.T, test func(*rig, *running)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "profiles.yml")
	inRig(t, func(r *rig) {
		r.profilesFile = path
		r.writeProfiles(testProfiles)
		r.moveRedis(1)
		p := r.startProvider()
		r.must(p.CreateSecret(r.Context(), named("key"), []byte("first")))
		test(r, p)
	})
}

func (r *rig) writeProfiles(text string) { r.must(os.WriteFile(r.profilesFile, []byte(text), 0o600)) }

func (r *rig) moveRedis(port int) {
	r.cluster.Register(orchestrators.Service{Name: "redis", Host: "10.0.0.1", Port: port})
}

// redisPort returns that of fn's only workload.
func (r *rig) redisPort() string {
	if workloads := r.workloads(record.Owner(fn)); len(workloads) == 1 {
		for _, variable := range r.platform.Spec(workloads[0].ID).Env {
			if variable.Key == "REDIS_PORT" {
				return variable.Value
			}
		}
	}
	return ""
}

func (r *rig) wantRefusal(err error, text string) {
	r.Helper()
	if !errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), text) {
		r.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestFunctionFollowsItsServiceWithoutATrial(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		r.startProvider()
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=db", "scale.min=3")))
		r.awaitRollout(p, report.Complete)
		before, creates := r.replicaIDs(), r.creates.Load()

		r.cluster.Register(orchestrators.Service{Name: "redis"})
		time.Sleep(time.Minute)
		if !slices.Equal(before, r.replicaIDs()) || r.redisPort() != "1" {
			r.Errorf("with no registration, it moved to port %q", r.redisPort())
		}

		r.moveRedis(2)
		r.await("it has the new port", 3*time.Second, func() bool {
			r.atLeast(3)(r.status(p))
			return r.redisPort() == "2"
		})
		time.Sleep(time.Minute)
		if made := r.creates.Load() - creates; made > 2 || r.status(p).Revision != 1 {
			r.Errorf("two providers tried to make %d workloads: %+v", made, r.status(p))
		}

		r.must(p.Scale(r.Context(), fn, 0))
		r.awaitRollout(p, report.Complete)
		r.moveRedis(3)
		time.Sleep(time.Second)
		r.must(p.Scale(r.Context(), fn, 3))
		r.await("it wakes", 2*time.Second, func() bool { return r.status(p).AvailableReplicas > 0 })
		if r.redisPort() != "3" {
			r.Errorf("it woke with port %q", r.redisPort())
		}
	})
}

func TestFailedMoveToAServiceIsTriedAgain(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=db")))
		r.awaitRollout(p, report.Complete)
		r.cluster.SetImageMissing("one", true)
		r.moveRedis(2)
		if reason := r.awaitRollout(p, report.Failed).Rollout.Reason; !strings.Contains(reason, "a service's old address") {
			r.Errorf("it failed with %q", reason)
		}
		r.cluster.SetImageMissing("one", false)
		r.await("it has the new port", time.Minute, func() bool { return r.redisPort() == "2" })
		r.awaitRollout(p, report.Complete)
	})
}

func TestServingReplicasFollowAServiceThatMovesDuringATrial(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=db", "scale.min=3")))
		r.awaitRollout(p, report.Complete)
		r.must(p.Update(r.Context(), fn, r.function("two", "profile=db", "scale.min=3", "rollout.observe=1h")))
		r.await("it is on trial", time.Minute, func() bool { return r.status(p).UpdatedReplicas > 0 })
		r.moveRedis(2)
		r.await("it has the new port", 10*time.Second, func() bool { return r.redisPort() == "2" })
		if rollout := r.status(p).Rollout; rollout.ServingRevision != 1 || !strings.Contains(rollout.Reason, "deploy again") {
			r.Errorf("got %+v", rollout)
		}
	})
}

func TestADeployCannotLeaveTheOperatorsNodes(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=files")))
		r.awaitRollout(p, report.Complete)
		r.writeProfiles(strings.ReplaceAll(testProfiles, "node: b", "node: a") + `
  east:  {namespaces: '*', constraints: [datacenter==east]}
  west:  {namespaces: '*', constraints: [datacenter==west]}
  stuck: {namespaces: '*', constraints: [node.hostname==a], volumes: [{source: other, target: /data, node: b}]}
`)
		r.wantRefusal(p.Update(r.Context(), fn, r.function("one", "profile=files")), "the volume files is on b")
		r.wantRefusal(p.Update(r.Context(), fn, r.function("one", "profile=east,west")), "different datacenters")
		r.wantRefusal(p.Update(r.Context(), fn, r.function("one", "profile=stuck")), "rules out b")
		_, s, err := spec.Parse(types.FunctionDeployment{
			Service: "fn", Image: "one", Constraints: []string{"datacenter=west"}, Annotations: &map[string]string{spec.ProfileKey: "east"},
		})
		r.must(err)
		r.wantRefusal(p.Update(r.Context(), fn, s), "chooses the datacenter")
	})
}

func TestAWriterIsUndoneJustAfterAnotherProvidersWrite(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		other := r.startProvider()
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=files")))
		r.awaitRollout(p, report.Complete)
		r.must(p.Update(r.Context(), fn, r.function("two", "profile=files")))
		r.awaitRollout(p, report.Complete)
		p.driver.SetFaults(memory.Faults{Lag: 100 * time.Millisecond})
		r.must(other.Scale(r.Context(), fn, 0))
		_, err := p.Undo(r.Context(), fn, 0)
		r.must(err)
	})
}

// The rig fails any test in which a second writer starts. The image takes 30 s to stop.
func TestVolumeKeepsOneWriter(t *testing.T) {
	writer := func(r *rig, image string, more ...string) *spec.Spec {
		return r.function(image, append(more, "profile=files,db", "secret=key")...)
	}
	for name, change := range map[string]func(*rig, *running){
		"an update": func(r *rig, p *running) { r.must(p.Update(r.Context(), fn, writer(r, "one"))) },
		"a secret":  func(r *rig, p *running) { r.must(p.UpdateSecret(r.Context(), named("key"), []byte("next"))) },
		"a refresh": func(r *rig, _ *running) { r.cluster.Sicken(r.replicaIDs()[0]) },
		"a move":    func(r *rig, _ *running) { r.moveRedis(2) },
		"a wake": func(r *rig, p *running) {
			r.must(p.Scale(r.Context(), fn, 0))
			time.Sleep(time.Second)
			r.must(p.Scale(r.Context(), fn, 1))
		},
		"a delete": func(r *rig, p *running) {
			r.must(p.Delete(r.Context(), fn))
			time.Sleep(time.Second)
			r.must(p.Deploy(r.Context(), fn, writer(r, "one")))
		},
		"a rollback": func(r *rig, p *running) {
			r.must(p.Update(r.Context(), fn, writer(r, "lingers", "rollout.observe=1h")))
			r.await("it is on trial", time.Minute, func() bool { return r.status(p).UpdatedReplicas == 1 })
			_, err := p.Abort(r.Context(), fn)
			r.must(err)
		},
		"a deploy without the volume during a trial": func(r *rig, p *running) {
			r.must(p.Update(r.Context(), fn, writer(r, "lingers", "rollout.observe=1h")))
			r.await("it is on trial", time.Minute, func() bool { return r.status(p).UpdatedReplicas == 1 })
			r.must(p.Update(r.Context(), fn, r.function("hangs", "rollout.deadline=20s")))
		},
		"a higher count during a rollout": func(r *rig, p *running) {
			r.must(p.Update(r.Context(), fn, r.function("two")))
			r.must(p.Scale(r.Context(), fn, 3))
		},
		"a file that now shares it": func(r *rig, p *running) {
			r.writeProfiles(strings.ReplaceAll(testProfiles, "node: b", "node: b, shared: true"))
			r.must(p.Update(r.Context(), fn, writer(r, "one", "scale.min=2")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inProfilesRig(t, func(r *rig, p *running) {
				r.must(p.Deploy(r.Context(), fn, writer(r, "lingers")))
				status := r.awaitRollout(p, report.Complete)
				old := r.workloads()[0].Replicas[0]
				if old.NodeName != "b" || status.Rollout.Strategy != "recreate" {
					r.Errorf("it runs on %s: %+v", old.NodeName, status)
				}
				change(r, p)
				time.Sleep(2 * time.Minute)
				if status := r.status(p); status.AvailableReplicas == 0 || status.Rollout.State == report.Progressing ||
					slices.Contains(r.replicaIDs(), old.ID) || len(r.workloads()) != 1 {
					r.Errorf("got %+v and %+v", status, r.workloads())
				}
			})
		})
	}
}

func TestVolumeGoesToOneFunction(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		other := r.startProvider()
		r.must(other.Deploy(r.Context(), named("first"), r.function("lingers", "profile=files")))
		r.wantRefusal(p.Deploy(r.Context(), fn, r.function("one", "profile=files")), "the function first is that one")
		r.must(p.Deploy(r.Context(), named("reads"), r.function("one", "profile=reader")))
		time.Sleep(time.Minute)

		r.must(other.Delete(r.Context(), named("first")))
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=files")))
		time.Sleep(10 * time.Second)
		if reason := r.status(p).Reason; !strings.Contains(reason, "until the old replica of the function first has stopped") {
			r.Errorf("it waits with %q", reason)
		}
		r.awaitRollout(p, report.Complete)
	})
}

var writerSeeds = flag.Uint64("writer-seeds", 3, "how many random histories of a volume to play")

func TestRandomChangesNeverStartASecondWriter(t *testing.T) {
	for seed := range *writerSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inProfilesRig(t, func(r *rig, first *running) {
				providers := []*running{first, r.startProvider()}
				var users sync.WaitGroup
				for i, p := range providers {
					p.driver.SetFaults(memory.Faults{Lag: 100 * time.Millisecond, Loss: 0.02})
					users.Go(func() { r.changeAtRandom(p, rand.New(rand.NewPCG(seed, uint64(i)))) })
				}
				users.Wait()
				for _, p := range providers {
					p.driver.SetFaults(memory.Faults{})
				}
				// Whatever happened, the volume can be had again.
				for _, id := range []spec.ID{fn, named("other")} {
					r.must(orchestrators.IgnoreNotFound(first.Delete(r.Context(), id)))
				}
				r.must(first.Deploy(r.Context(), fn, r.function("one", "profile=files")))
				r.awaitRollout(first, report.Complete)
			})
		})
	}
}

// changeAtRandom starts with a deploy that races with the other user's. Many changes are refused, which is no fault.
func (r *rig) changeAtRandom(p *running, dice *rand.Rand) {
	ctx := r.Context()
	for step := range 25 {
		id := []spec.ID{fn, named("other")}[dice.IntN(2)]
		s := r.function([]string{"lingers", "two", "crashes"}[dice.IntN(3)], "profile="+[]string{"files", "files,db", "db"}[dice.IntN(3)], "secret=key")
		switch dice.IntN(9) * min(step, 1) {
		case 0, 1:
			_ = p.Deploy(ctx, id, s)
		case 2, 3:
			_ = p.Update(ctx, id, s)
		case 4:
			_ = p.Delete(ctx, id)
		case 5:
			_ = p.Scale(ctx, id, dice.IntN(3))
		case 6:
			_ = p.UpdateSecret(ctx, named("key"), fmt.Append(nil, step))
		case 7:
			_, _ = p.Undo(ctx, id, 0)
		case 8:
			r.moveRedis(step)
		}
		time.Sleep([]time.Duration{time.Millisecond, 300 * time.Millisecond, 3 * time.Second, 20 * time.Second}[dice.IntN(4)])
	}
}

func TestRevisionKeepsItsProfileUntilItIsDeployedAgain(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		offer := func(user string) {
			r.writeProfiles("profiles: {as: {namespaces: '*', user: " + user + "}}")
			time.Sleep(2 * time.Second)
		}
		check := func(user, note string) {
			r.Helper()
			status := r.awaitRollout(p, report.Complete)
			if got := r.platform.Spec(r.workloads()[0].ID).Grants.User; got != user || !strings.Contains(status.ProfileNote, note) || note == "" && status.ProfileNote != "" {
				r.Errorf("it runs as %s with the note %q, want %s and %q", got, status.ProfileNote, user, note)
			}
		}
		r.wantRefusal(p.Deploy(r.Context(), fn, r.function("one", "profile=shop")), "not offered to the namespace openfaas-fn")
		offer("root")
		r.must(p.Deploy(r.Context(), fn, r.function("one", "profile=as")))
		r.awaitRollout(p, report.Complete)
		r.must(p.Update(r.Context(), fn, r.function("one", "profile=as")))
		if check("root", ""); r.status(p).Revision != 1 {
			r.Error("the same deploy made a revision")
		}

		offer("app")
		check("root", "has changed profile as")
		r.must(p.Update(r.Context(), fn, r.function("one", "profile=as")))
		check("app", "")
		_, err := p.Undo(r.Context(), fn, 1)
		r.must(err)
		check("app", "")

		offer("[")
		check("app", "profiles.yml: ")
		if err := p.Update(r.Context(), fn, r.function("two", "profile=as")); !errors.Is(err, orchestrators.ErrUnavailable) {
			r.Errorf("with a broken file, a deploy got %v", err)
		}
		r.writeProfiles("")
		time.Sleep(2 * time.Second)
		check("app", "would now be refused")
	})
}

func TestRevisionFromBeforeProfilesRunsOnWithout(t *testing.T) {
	inProfilesRig(t, func(r *rig, p *running) {
		_, s, err := spec.Parse(types.FunctionDeployment{Service: "fn", Image: "one", Annotations: &map[string]string{spec.ProfileKey: "files,unknown"}})
		r.must(err)
		stored := &record.Function{ID: fn, UID: "earlier", Replicas: 2}
		stored.Accept(record.Revision{Spec: s, Image: spec.Image{Reference: "one"}}, time.Now())
		r.must(p.store.Functions.Swap(r.Context(), record.Handle(fn), 0, stored))
		time.Sleep(time.Second)
		r.awaitRollout(p, report.Complete)
		r.wantRefusal(p.Update(r.Context(), fn, s), `there is no profile "unknown"`)

		r.must(p.Update(r.Context(), fn, r.function("two")))
		r.awaitRollout(p, report.Complete)
		_, err = p.Undo(r.Context(), fn, 1)
		r.must(err)
		if status := r.awaitRollout(p, report.Complete); status.Replicas != 2 || !strings.Contains(status.ProfileNote, "runs without") {
			r.Errorf("got %+v", status)
		}
	})
}

func TestUpdateOnTheOnlyGPUFallsBack(t *testing.T) {
	inRig(t, func(r *rig) {
		withGPUs := func(image, count string) *spec.Spec {
			_, s, err := spec.Parse(types.FunctionDeployment{Service: "fn", Image: image, Limits: &types.FunctionResources{NvidiaGPU: count}})
			r.must(err)
			return s
		}
		r.cluster.SetGPUs(1, orchestrators.GPUs{Nvidia: 1})
		p := r.startProvider()
		r.must(p.Deploy(r.Context(), fn, withGPUs("one", "1")))
		r.awaitRollout(p, report.Complete)
		r.must(p.Update(r.Context(), fn, withGPUs("two", "1")))
		if status := r.awaitRollout(p, report.Complete); status.Rollout.Strategy != "fallback" {
			r.Errorf("got %+v", status)
		}
		r.must(p.Update(r.Context(), fn, withGPUs("one", "2")))
		if reason := r.awaitRollout(p, report.Failed, r.atLeast(1)).Rollout.Reason; reason != "no node has 2 nvidia.com/gpu free" {
			r.Errorf("it failed with %q", reason)
		}
	})
}
