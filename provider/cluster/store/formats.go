package store

import (
	"context"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// DoubtMembers says that for a time, a running provider may be missing from their record.
func (s *Store) DoubtMembers(duration time.Duration) {
	s.doubtUntil.Store(time.Now().Add(duration).UnixNano())
}

// MembersInDoubt reports whether that time is not over.
func (s *Store) MembersInDoubt() bool { return time.Now().UnixNano() < s.doubtUntil.Load() }

// Writable returns the newest format that the record may be given: one that it
// has already, or that every running provider reads.
func (t *Table[T]) Writable(name string) int {
	stored, _ := record.FormatOf(t.Cached(name).Value)
	common, _ := t.commonFormat()
	return max(stored, common)
}

// commonFormat returns the newest format that every member reads, and the member that reads no newer one.
func (t *Table[T]) commonFormat() (format int, oldest record.Member) {
	members := t.store.Providers.Cached(MembersName).Value
	if members == nil || t.store.MembersInDoubt() {
		return 1, oldest
	}
	format = record.FormatIn[T](record.Readable)
	for _, member := range members.Members {
		if reads := record.FormatIn[T](member.Reads); reads < format && member.ID != t.store.self {
			format, oldest = reads, member
		}
	}
	return format, oldest
}

// checkFormat refuses to put a record out of a running provider's reach.
func (t *Table[T]) checkFormat(ctx context.Context, name string, value *T) error {
	needed, field := record.FormatOf(value)
	if stored, _ := record.FormatOf(t.Cached(name).Value); needed <= stored {
		return nil
	}
	// One that has only just joined counts too. The write of their own record checks that by itself.
	if name != MembersName {
		if members, err := t.store.Providers.Read(ctx, MembersName); err != nil || members.Err != nil {
			return errors.Join(err, members.Err)
		}
	}
	if t.store.MembersInDoubt() {
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "storing %s needs %s format %d, and the providers' record was just repaired: try again in a moment", field, t.kind, needed)
	}
	if common, oldest := t.commonFormat(); needed > common {
		return orchestrators.Errorf(orchestrators.ErrUnavailable,
			"storing %s needs %s format %d, and the provider at %s reads only format %d: try again once every provider is upgraded",
			field, t.kind, needed, oldest.Addr, common)
	}
	return nil
}
