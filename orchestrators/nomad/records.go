package nomad

import (
	"context"
	"encoding/base64"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// A watch lists a whole directory again when one variable in it changes, so the
// busy record has a directory to itself, and so have the events.
const (
	recordsPrefix       = "records"
	recordsDirectory    = recordsPrefix + "/"
	busyRecordDirectory = recordsPrefix + "-busy/"
	eventsDirectory     = recordsPrefix + "-events/"
)

func (d *Driver) recordPath(key orchestrators.RecordKey) string {
	if key == orchestrators.MembersRecord {
		return d.variablePrefix() + busyRecordDirectory + string(key)
	}
	if strings.HasPrefix(string(key), orchestrators.EventsKind+"-") {
		return d.variablePrefix() + eventsDirectory + string(key)
	}
	return d.variablePrefix() + recordsDirectory + string(key)
}

// recordKey undoes recordPath.
func (d *Driver) recordKey(variablePath string) (orchestrators.RecordKey, bool) {
	key := orchestrators.RecordKey(path.Base(variablePath))
	return key, d.recordPath(key) == variablePath
}

// ListRecords implements [orchestrators.Records].
func (d *Driver) ListRecords(ctx context.Context, known func(orchestrators.RecordKey, orchestrators.Version) bool) ([]orchestrators.Record, error) {
	variables, err := d.listVariables(ctx, d.variablePrefix()+recordsPrefix)
	if err != nil {
		return nil, err
	}
	var records, unread []orchestrators.Record
	for _, variable := range variables {
		key, ok := d.recordKey(variable.Path)
		record := orchestrators.Record{Key: key, Version: orchestrators.Version(variable.ModifyIndex)}
		switch {
		case !ok:
		case known != nil && known(record.Key, record.Version):
			records = append(records, record)
		default:
			unread = append(unread, record)
		}
	}
	err = inParallel(ctx, len(unread), func(ctx context.Context, i int) (err error) {
		unread[i], err = d.GetRecord(ctx, unread[i].Key)
		return orchestrators.IgnoreNotFound(err)
	})
	if err != nil {
		return nil, err
	}
	deleted := func(record orchestrators.Record) bool { return record.Version == 0 }
	return append(records, slices.DeleteFunc(unread, deleted)...), nil
}

// GetRecord implements [orchestrators.Records].
func (d *Driver) GetRecord(ctx context.Context, key orchestrators.RecordKey) (orchestrators.Record, error) {
	variable, err := readVariable(ctx, d.reads, d.recordPath(key))
	if err != nil {
		return orchestrators.Record{}, err
	}
	return recordOf(key, variable), nil
}

// PutRecord implements [orchestrators.Records].
func (d *Driver) PutRecord(ctx context.Context, record orchestrators.Record) (orchestrators.Record, error) {
	if len(record.Data) > orchestrators.MaxRecordBytes {
		return orchestrators.Record{}, orchestrators.Invalid("record %s has %d bytes, and the most is %d", record.Key, len(record.Data), orchestrators.MaxRecordBytes)
	}
	variable := dataVariable(d.recordPath(record.Key), record.Data)
	variable.ModifyIndex = uint64(record.Version)
	stored, _, err := d.writes.Variables().CheckedUpdate(variable, writeOptions(ctx))
	if err != nil {
		return orchestrators.Record{}, classify("write variable "+variable.Path, err)
	}
	return recordOf(record.Key, stored), nil
}

// DeleteRecord implements [orchestrators.Records].
func (d *Driver) DeleteRecord(ctx context.Context, key orchestrators.RecordKey, version orchestrators.Version) error {
	return d.deleteVariable(ctx, d.recordPath(key), uint64(version))
}

func recordOf(key orchestrators.RecordKey, variable *api.Variable) orchestrators.Record {
	record := orchestrators.Record{Key: key, Version: orchestrators.Version(variable.ModifyIndex)}
	if data, err := base64.StdEncoding.DecodeString(variable.Items[dataItem]); err == nil {
		record.Data = data
	}
	return record
}
