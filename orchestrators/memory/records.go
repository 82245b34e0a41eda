package memory

import (
	"context"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// ListRecords implements orchestrators.Records.
func (d *Driver) ListRecords(ctx context.Context, known func(orchestrators.RecordKey, orchestrators.Version) bool) ([]orchestrators.Record, error) {
	var records []orchestrators.Record
	err := d.request(ctx, func(in *installation) error {
		for _, r := range in.records {
			records = append(records, r)
		}
		return nil
	})
	for i, r := range records {
		if known(r.Key, r.Version) {
			records[i].Data = nil
		}
	}
	return records, err
}

// GetRecord implements orchestrators.Records.
func (d *Driver) GetRecord(ctx context.Context, key orchestrators.RecordKey) (r orchestrators.Record, err error) {
	err = d.request(ctx, func(in *installation) error {
		if r = in.records[key]; r.Version == 0 {
			return orchestrators.Errorf(orchestrators.ErrNotFound, "no record %s", key)
		}
		return nil
	})
	return r, err
}

// PutRecord implements orchestrators.Records.
func (d *Driver) PutRecord(ctx context.Context, r orchestrators.Record) (orchestrators.Record, error) {
	err := d.request(ctx, func(in *installation) error {
		if in.records[r.Key].Version != r.Version {
			return orchestrators.Errorf(orchestrators.ErrConflict, "record %s has changed", r.Key)
		}
		r.Version, r.Data = d.cluster.nextVersion(), slices.Clone(r.Data)
		in.records[r.Key] = r
		d.noteStored(r)
		return nil
	})
	return r, err
}

// DeleteRecord implements orchestrators.Records.
func (d *Driver) DeleteRecord(ctx context.Context, key orchestrators.RecordKey, version orchestrators.Version) error {
	return d.request(ctx, func(in *installation) error {
		if r, exists := in.records[key]; exists && r.Version != version {
			return orchestrators.Errorf(orchestrators.ErrConflict, "record %s has changed", key)
		}
		delete(in.records, key)
		d.noteStored(orchestrators.Record{Key: key})
		return nil
	})
}

func (d *Driver) noteStored(r orchestrators.Record) {
	d.cluster.announce()
	if d.cluster.config.Stored == nil {
		return
	}
	healthy := Healthy{}
	for w, replica := range d.cluster.allReplicas {
		if healthy[w.spec.ID] == nil {
			healthy[w.spec.ID] = map[orchestrators.ReplicaID]time.Time{}
		}
		if replica.process.healthy() {
			healthy[w.spec.ID][replica.ID] = replica.process.listensAt
		}
	}
	d.cluster.config.Stored(r, healthy)
}
