package swarm

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// A record is a label of a config, since only a config's labels can be
// updated. Removal takes no version, so a config is first made a tombstone by a
// versioned update. A tombstone reads as absent, and any reader removes it.

// ListRecords implements orchestrators.Records.
func (d *Driver) ListRecords(ctx context.Context, known func(orchestrators.RecordKey, orchestrators.Version) bool) ([]orchestrators.Record, error) {
	configs, err := d.engine.ConfigList(ctx, swarm.ConfigListOptions{Filters: d.nameFilter(d.storePrefix())})
	if err != nil {
		return nil, classify(err)
	}
	var records []orchestrators.Record
	for _, config := range configs {
		key, named := strings.CutPrefix(config.Spec.Name, d.storePrefix())
		if !named || !d.owns(config.Spec.Labels) || d.removeIfTombstone(ctx, config) {
			continue
		}
		record := orchestrators.Record{Key: orchestrators.RecordKey(key), Version: versionOf(config.Meta)}
		if known == nil || !known(record.Key, record.Version) {
			record.Data = dataOf(config)
		}
		records = append(records, record)
	}
	return records, nil
}

// GetRecord implements orchestrators.Records.
func (d *Driver) GetRecord(ctx context.Context, key orchestrators.RecordKey) (orchestrators.Record, error) {
	config, err := d.findConfig(ctx, key)
	if err != nil {
		return orchestrators.Record{}, err
	}
	return orchestrators.Record{Key: key, Version: versionOf(config.Meta), Data: dataOf(config)}, nil
}

// PutRecord implements orchestrators.Records.
func (d *Driver) PutRecord(ctx context.Context, r orchestrators.Record) (orchestrators.Record, error) {
	if len(r.Data) > orchestrators.MaxRecordBytes {
		return orchestrators.Record{}, orchestrators.Invalid("record %s has %d bytes, and the most is %d", r.Key, len(r.Data), orchestrators.MaxRecordBytes)
	}
	spec := d.configSpec(r.Key, dataLabel, base64.StdEncoding.EncodeToString(r.Data))
	config, err := d.findConfig(ctx, r.Key)
	switch {
	case r.Version == 0 && errors.Is(err, errNotOwned):
		err = orchestrators.Invalid("the Swarm config %s is not this installation's: remove it, or choose another installation name", spec.Name)
	case r.Version == 0 && isNotFound(err):
		_, err = d.engine.ConfigCreate(ctx, spec)
		err = classify(err)
	case err == nil:
		err = d.updateConfig(ctx, config, r.Version, spec)
	}
	if isNotFound(err) {
		err = orchestrators.Errorf(orchestrators.ErrConflict, "record %s is gone", r.Key)
	}
	if err != nil {
		return orchestrators.Record{}, err
	}
	// The engine does not say what version a write made.
	written, err := d.GetRecord(ctx, r.Key)
	if isNotFound(err) {
		return orchestrators.Record{Key: r.Key}, nil
	}
	return written, err
}

// DeleteRecord implements orchestrators.Records.
func (d *Driver) DeleteRecord(ctx context.Context, key orchestrators.RecordKey, version orchestrators.Version) error {
	config, err := d.findConfig(ctx, key)
	if err != nil {
		return orchestrators.IgnoreNotFound(err)
	}
	config.Spec = d.configSpec(key, tombstoneLabel, "true")
	err = d.updateConfig(ctx, config, version, config.Spec)
	if errors.Is(err, orchestrators.ErrConflict) {
		// The other write may have been a tombstone.
		if _, err := d.findConfig(ctx, key); err != nil {
			return orchestrators.IgnoreNotFound(err)
		}
	}
	if err == nil {
		d.removeIfTombstone(ctx, config)
	}
	return orchestrators.IgnoreNotFound(err)
}

var errNotOwned = errors.New("it is not this installation's")

func (d *Driver) findConfig(ctx context.Context, key orchestrators.RecordKey) (swarm.Config, error) {
	config, _, err := d.engine.ConfigInspectWithRaw(ctx, d.storePrefix()+string(key))
	switch {
	case err != nil:
		return swarm.Config{}, classify(err)
	case !d.owns(config.Spec.Labels):
		return swarm.Config{}, notFound("config %s: %w", config.Spec.Name, errNotOwned)
	case d.removeIfTombstone(ctx, config):
		return swarm.Config{}, notFound("config %s not found", config.Spec.Name)
	}
	return config, nil
}

// removeIfTombstone reports whether a config is a tombstone, and then tries to remove it. If
// that fails, it is left to the next reader.
func (d *Driver) removeIfTombstone(ctx context.Context, config swarm.Config) bool {
	_, tombstone := config.Spec.Labels[tombstoneLabel]
	if tombstone {
		_ = d.engine.ConfigRemove(ctx, config.ID)
	}
	return tombstone
}

func (d *Driver) updateConfig(ctx context.Context, config swarm.Config, version orchestrators.Version, spec swarm.ConfigSpec) error {
	spec.Data = nil
	return classify(d.engine.ConfigUpdate(ctx, config.ID, swarm.Version{Index: uint64(version)}, spec))
}

func (d *Driver) configSpec(key orchestrators.RecordKey, label, value string) swarm.ConfigSpec {
	labels := d.installationLabels()
	labels[label] = value
	return swarm.ConfigSpec{
		Annotations: swarm.Annotations{Name: d.storePrefix() + string(key), Labels: labels},
		Data:        []byte("The record is in the labels.\n"), // Swarm refuses an empty config.
	}
}

func dataOf(config swarm.Config) []byte {
	data, err := base64.StdEncoding.DecodeString(config.Spec.Labels[dataLabel])
	if err != nil {
		return nil
	}
	return data
}

// versionOf is the Raft index of an object's last write.
func versionOf(meta swarm.Meta) orchestrators.Version {
	return orchestrators.Version(meta.Version.Index)
}
