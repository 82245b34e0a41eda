package orchestrators

import "context"

// MaxRecordBytes is the most data that a record holds. In base64 it fits a Nomad variable.
const MaxRecordBytes = 47 << 10

// RecordKey names a record: at most 40 lower-case letters, digits and inner dashes.
type RecordKey string

// MembersRecord lists the providers. Unlike the others, it is rewritten every few seconds.
const MembersRecord RecordKey = "provider-members"

// EventsKind starts the key of a function's events, before a dash. They are as many as the functions, and less pressing.
const EventsKind = "events"

// Version orders the writes to an object. It only grows, even when the object
// is deleted and made again. Zero means that the object does not exist.
type Version uint64

// Record is an opaque value in the orchestrator's own store.
type Record struct {
	Key     RecordKey
	Version Version
	// Data is empty if what is stored was not written by a driver.
	Data []byte
}

// Records is a linearizable store with compare-and-swap.
type Records interface {
	// ListRecords returns every record. It may leave out the Data of those for
	// which known reports that the caller already holds that version.
	ListRecords(ctx context.Context, known func(RecordKey, Version) bool) ([]Record, error)

	// GetRecord returns one record, or ErrNotFound.
	GetRecord(ctx context.Context, key RecordKey) (Record, error)

	// PutRecord stores r.Data if the record is still at r.Version, and returns
	// ErrConflict if it is not, or is gone. The result is the record as read
	// after the write, so it may already be a later writer's. If that read
	// finds nothing, the result has only its Key.
	PutRecord(ctx context.Context, r Record) (Record, error)

	// DeleteRecord removes the record if it is still at that version, and
	// returns ErrConflict if it is at another. One that is gone is no error.
	DeleteRecord(ctx context.Context, key RecordKey, version Version) error
}
