package provider

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// wantStory checks, once they have had time to be stored, fn's events from the nth on, at every provider.
func (r *rig) wantStory(from int, want ...string) {
	r.Helper()
	time.Sleep(5 * time.Second)
	for _, p := range r.alive() {
		list, err := p.Events(r.Context(), fn)
		r.must(err)
		var story []string
		for _, e := range list[min(from, len(list)):] {
			story = append(story, strings.Join(strings.Fields(fmt.Sprintf("%dx r%d %s %s %s", e.Count, e.Revision, e.Message, e.Author, e.Output)), " "))
		}
		if diff := cmp.Diff(want, story); diff != "" {
			r.Error(diff)
		}
	}
}

// crash is SIGKILL, which leaves no time to store anything.
func (p *running) crash() {
	p.driver.SetFaults(memory.Faults{Cut: true})
	p.kill()
}

// countEventWrites returns the writes of any function's events while work runs. It looks every few milliseconds.
func (r *rig) countEventWrites(length time.Duration, work func(elapsed time.Duration)) (writes int) {
	var versions map[orchestrators.RecordKey]orchestrators.Version
	for began := time.Now(); time.Since(began) < length; time.Sleep(250 * time.Millisecond) {
		work(time.Since(began))
		records, err := r.platform.ListRecords(r.Context(), func(orchestrators.RecordKey, orchestrators.Version) bool { return true })
		r.must(err)
		next := map[orchestrators.RecordKey]orchestrators.Version{}
		for _, stored := range records {
			if next[stored.Key] = stored.Version; versions != nil && strings.HasPrefix(string(stored.Key), orchestrators.EventsKind) && versions[stored.Key] != stored.Version {
				writes++
			}
		}
		versions = next
	}
	return writes
}

func TestOneHappeningIsOneEventAtEveryProvider(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.startProvider()
		r.startProvider()
		r.must(p.As("ci").Scale(r.Context(), fn, 2))
		r.awaitRollout(p, report.Complete)
		r.must(p.As("ci").Update(r.Context(), fn, r.function("crashes", "scale.min=1")))
		r.awaitRollout(p, report.Failed)
		time.Sleep(5 * time.Second)
		before, err := p.Events(r.Context(), fn)
		r.must(err)
		var kinds []report.EventKind
		for _, e := range before {
			if kinds = append(kinds, e.Kind); e.Kind == report.Exited && (*e.ExitCode != 3 || e.Node == "" || e.Output != "panic: no database") || e.Kind != report.Exited && e.Count != 1 {
				r.Errorf("got %+v", e)
			}
		}
		want := []report.EventKind{
			report.Deployed, report.RolloutStarted, report.RolloutComplete, report.Scaled, report.Deployed, report.RolloutStarted, report.Exited, report.RolloutFailed,
		}
		if !slices.Equal(kinds, want) || before[3].Author != "ci" || before[4].Author != "ci" {
			r.Fatalf("got %+v", before)
		}

		for _, p := range r.alive() {
			p.crash()
		}
		p = r.startProvider()
		time.Sleep(5 * time.Second)
		after, err := p.Events(r.Context(), fn)
		if diff := cmp.Diff(before, after); err != nil || diff != "" {
			r.Errorf("after a restart: %v %s", err, diff)
		}
	})
}

func TestAKilledProviderLosesNoExitOrFailure(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		time.Sleep(5 * time.Second)
		r.must(p.Update(r.Context(), fn, r.function("hangs")))
		time.Sleep(100 * time.Millisecond)
		_, err := p.Abort(r.Context(), fn)
		r.must(err)
		r.await("it has failed", 2*time.Second, func() bool { return r.status(p).Rollout.State == report.Failed })
		r.cluster.Crash(r.replicaIDs()[0])
		p.crash()
		if stored, _ := p.Events(r.Context(), fn); stored[len(stored)-1].Kind != report.RolloutAborted {
			r.Fatalf("too soon, it stored %+v", stored)
		}
		r.startProvider()
		r.wantStory(6, "1x r2 rollout failed: it was aborted", "1x r1 a replica ended with exit code 1")
	})
}

func TestAProviderThatStopsStoresWhatItHolds(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.must(p.Scale(r.Context(), fn, 0))
		p.kill()
		r.startProvider()
		r.wantStory(3, "1x r1 scaled from 1 to 0 admin")
	})
}

func TestSickAndLostReplicasAreToldOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one", "scale.min=2")
		r.startProvider()
		r.cluster.SetNodeDown(1, true)
		r.wantStory(3, "1x r1 a replica was taken out by the orchestrator")
		r.cluster.Sicken(r.replicaIDs()[0])
		r.await("it is refreshed", 2*time.Minute, func() bool { return r.status(p).Rollout.State == report.Progressing })
		r.awaitRollout(p, report.Complete)
		r.wantStory(4, "1x r1 a replica turned unhealthy", "1x r1 rollout started: a replica stays unhealthy", "1x r1 rollout to fresh replicas complete")
	})
}

func TestACrashLoopIsOneEventAndFewWrites(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.startProvider()
		crashes := 0
		writes := r.countEventWrites(10*time.Minute, func(elapsed time.Duration) {
			if elapsed%(2*time.Second) == 0 {
				r.cluster.Crash(r.replicaIDs()[0])
				crashes++
			}
		})
		// Each provider has its burst, and then a write a minute.
		if writes > 1+2*(3+10) {
			r.Errorf("%d crashes took %d writes", crashes, writes)
		}
		time.Sleep(time.Minute)
		list, err := p.Events(r.Context(), fn)
		r.must(err)
		replicas, err := p.Replicas(r.Context(), fn)
		r.must(err)
		if len(list) != 4 || list[3].Count != crashes || replicas[0].Restarts != crashes || replicas[0].LastExit == nil {
			r.Errorf("after %d crashes: %+v and %+v", crashes, list, replicas)
		}
	})
}

func TestManyFunctionsThatSleepAndWakeTakeTwoWritesASecond(t *testing.T) {
	inRig(t, func(r *rig) {
		const functions, length = 60, 40 * time.Second
		p := r.startProvider()
		for n := range functions {
			r.must(p.Deploy(r.Context(), named(fmt.Sprint("f", n)), r.function("one", "scale.zero=true", "scale.zero-duration=2s")))
		}
		time.Sleep(time.Minute)
		writes := r.countEventWrites(length, func(elapsed time.Duration) {
			for n := range functions {
				if elapsed%(8*time.Second) == 0 {
					p.tracker.ExpectCall(record.Owner(named(fmt.Sprint("f", n))), time.Now().Add(time.Second))
				}
			}
		})
		if writes == 0 || writes > 2*int(length/time.Second) {
			r.Errorf("got %d writes", writes)
		}
		time.Sleep(2 * time.Minute)
		list, err := p.Events(r.Context(), named("f7"))
		r.must(err)
		if woke := list[len(list)-2]; woke.Kind != report.Woke || woke.Count != 5 || list[len(list)-1].Kind != report.Slept {
			r.Errorf("got %+v", list)
		}
	})
}

func TestEventsGoWithTheirFunction(t *testing.T) {
	inRig(t, func(r *rig) {
		p := r.deployed("one")
		r.startProvider()
		r.must(p.Scale(r.Context(), fn, 2))
		r.must(p.Delete(r.Context(), fn))
		r.must(p.Deploy(r.Context(), fn, r.function("one")))
		r.awaitRollout(p, report.Complete)
		r.wantStory(0, "1x r1 deployed admin", "1x r1 rollout started: revision 1 was deployed", "1x r1 rollout complete")

		r.must(p.Delete(r.Context(), fn))
		time.Sleep(10 * time.Second)
		if left := p.store.Events.All(); len(left) > 0 {
			r.Errorf("left %+v", left)
		}
	})
}

func TestDamagedEventsAreStartedAfresh(t *testing.T) {
	inRig(t, func(r *rig) {
		r.deployed("one")
		time.Sleep(5 * time.Second)
		stored, err := r.platform.GetRecord(r.Context(), orchestrators.RecordKey(orchestrators.EventsKind+"-"+record.Handle(fn)))
		r.must(err)
		stored.Data = []byte("1\nnot gzip")
		_, err = r.platform.PutRecord(r.Context(), stored)
		r.must(err)
		r.wantStory(0, "1x r1 deployed admin")
	})
}
