package conformance

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func (r *rig) put(key orchestrators.RecordKey, version orchestrators.Version, data string) (orchestrators.Record, error) {
	return r.driver.PutRecord(r.Context(), orchestrators.Record{Key: key, Version: version, Data: []byte(data)})
}

func recordsSwapByVersion(r *rig) {
	for _, key := range []orchestrators.RecordKey{"function-a", orchestrators.MembersRecord} {
		_, err := r.driver.GetRecord(r.Context(), key)
		r.want("reading a missing record", err, orchestrators.ErrNotFound)

		first := must.Value(r.put(key, 0, "one"))
		second := must.Value(r.put(key, first.Version, "two"))
		_, err = r.put(key, 0, "again")
		r.want("creating it twice", err, orchestrators.ErrConflict)
		_, err = r.put(key, first.Version, "stale")
		r.want("a stale write", err, orchestrators.ErrConflict)
		r.want("a stale delete", r.driver.DeleteRecord(r.Context(), key, first.Version), orchestrators.ErrConflict)
		if got := must.Value(r.driver.GetRecord(r.Context(), key)); string(got.Data) != "two" || got.Version != second.Version || second.Version <= first.Version {
			r.Errorf("after the writes %+v and %+v it reads %+v", first, second, got)
		}

		must.OK(r.T, r.driver.DeleteRecord(r.Context(), key, second.Version))
		must.OK(r.T, r.driver.DeleteRecord(r.Context(), key, second.Version))
		_, err = r.put(key, second.Version, "late")
		r.want("writing a deleted record", err, orchestrators.ErrConflict)
		if again := must.Value(r.put(key, 0, "new")); again.Version <= second.Version {
			r.Errorf("made again, its version went from %d to %d", second.Version, again.Version)
		}
	}
	if listed := must.Value(r.driver.ListRecords(r.Context(), knowsNone)); len(listed) != 2 || string(listed[0].Data) != "new" || string(listed[1].Data) != "new" {
		r.Errorf("the list is %+v", listed)
	}
}

func oneWriterWins(r *rig) {
	var version orchestrators.Version
	for range 3 {
		var winners atomic.Int32
		var writers sync.WaitGroup
		for range 6 {
			writers.Go(func() {
				if _, err := r.put("raced", version, "mine"); err == nil {
					winners.Add(1)
				} else {
					r.want("losing a race", err, orchestrators.ErrConflict)
				}
			})
		}
		if writers.Wait(); winners.Load() != 1 {
			r.Fatalf("%d writers won at version %d", winners.Load(), version)
		}
		version = must.Value(r.driver.GetRecord(r.Context(), "raced")).Version
	}
}

func recordsHoldAnyBytes(r *rig) {
	data := make([]byte, orchestrators.MaxRecordBytes)
	must.Value(rand.NewChaCha8([32]byte{}).Read(data))
	must.Value(r.put("largest", 0, string(data)))
	if got := must.Value(r.driver.GetRecord(r.Context(), "largest")); !bytes.Equal(got.Data, data) {
		r.Errorf("%d bytes came back, which are not the %d stored", len(got.Data), len(data))
	}
}

func secrets(r *rig) {
	ctx, limit := r.Context(), must.Value(r.driver.Connect(r.Context())).MaxSecretBytes
	must.OK(r.T, r.driver.CreateSecret(ctx, "largest", make([]byte, limit)))
	r.want("a secret past the limit", r.driver.CreateSecret(ctx, "larger", make([]byte, limit+1)), orchestrators.ErrInvalid)
	r.want("an ID used twice", r.driver.CreateSecret(ctx, "largest", []byte("x")), orchestrators.ErrConflict)
	if ids := must.Value(r.driver.ListSecrets(ctx)); !slices.Equal(ids, []orchestrators.SecretID{"largest"}) {
		r.Errorf("the list is %q", ids)
	}
	_, err := r.driver.InheritedSecret(ctx, "largest")
	r.want("inheriting a secret that no older provider made", err, orchestrators.ErrNotFound)

	spec := r.spec("user-aaaaaa", r.images.Serving)
	spec.Secrets = []orchestrators.SecretMount{{Name: "key", ID: "absent"}}
	r.want("mounting a missing secret", r.driver.CreateWorkload(ctx, spec, 0), orchestrators.ErrNotFound)
	spec.Secrets[0].ID = "largest"
	must.OK(r.T, r.driver.CreateWorkload(ctx, spec, 0))
	if err := r.driver.RemoveSecret(ctx, "largest"); err != nil && !errors.Is(err, orchestrators.ErrConflict) {
		r.Errorf("removing a mounted secret: %v", err)
	}
	must.OK(r.T, errors.Join(r.driver.RemoveWorkload(ctx, spec.ID), r.driver.RemoveSecret(ctx, "largest"), r.driver.RemoveSecret(ctx, "largest")))
	if ids := must.Value(r.driver.ListSecrets(ctx)); len(ids) > 0 {
		r.Errorf("after the removal the list is %q", ids)
	}
}

func installationsDoNotMeet(r *rig) {
	ctx, other := r.Context(), r.connect()
	record, spec := must.Value(r.put("ours", 0, "x")), r.spec("ours-aaaaaa", r.images.Serving)
	must.OK(r.T, errors.Join(r.driver.CreateSecret(ctx, "ours", []byte("x")), r.driver.CreateWorkload(ctx, spec, 0)))

	count := func(d orchestrators.Driver) int {
		return len(must.Value(d.ListRecords(ctx, knowsNone))) + len(must.Value(d.ListSecrets(ctx))) + len(must.Value(d.ListWorkloads(ctx)))
	}
	must.OK(r.T, errors.Join(other.DeleteRecord(ctx, "ours", record.Version), other.RemoveSecret(ctx, "ours"), other.RemoveWorkload(ctx, spec.ID)))
	if ours, theirs := count(r.driver), count(other); ours != 3 || theirs != 0 {
		r.Errorf("we see %d things and the other installation %d, want 3 and 0", ours, theirs)
	}
}
