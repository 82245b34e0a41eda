// Package store keeps a copy of the installation's records in memory, and
// changes them by compare-and-swap.
package store

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const parallelReads = 8

// MembersName is the name of the one record in Store.Providers.
var _, MembersName, _ = strings.Cut(string(orchestrators.MembersRecord), "-")

// Store is every record, by kind.
type Store struct {
	Functions  *Table[record.Function]
	Events     *Table[record.Events]
	Secrets    *Table[record.Secret]
	Namespaces *Table[record.Namespace]
	Providers  *Table[record.Providers]
	Tokens     *Table[record.Token]
	Domains    *Table[record.Domain]
	Encrypted  *Table[record.Encrypted]

	// self is this provider among the members.
	self       string
	doubtUntil atomic.Int64
	records    orchestrators.Records
	tables     map[string]untyped
}

// untyped is a Table, whatever its kind of record.
type untyped interface {
	version(name string) orchestrators.Version
	keys() []orchestrators.RecordKey
	refresh(ctx context.Context, name string) error
	remember(name string, r orchestrators.Record)
}

// New returns an empty store for the provider with that member ID.
func New(records orchestrators.Records, self string, logger hclog.Logger) *Store {
	s := &Store{self: self, records: records, tables: map[string]untyped{}}
	s.Functions = newTable[record.Function](s, "function", logger)
	s.Events = newTable[record.Events](s, orchestrators.EventsKind, logger)
	s.Secrets = newTable[record.Secret](s, "secret", logger)
	s.Namespaces = newTable[record.Namespace](s, "space", logger)
	s.Providers = newTable[record.Providers](s, "provider", logger)
	s.Tokens = newTable[record.Token](s, "token", logger)
	s.Domains = newTable[record.Domain](s, "domain", logger)
	s.Encrypted = newTable[record.Encrypted](s, "encrypted", logger)
	return s
}

// locate returns a nil table for a kind of record that only a later release knows.
func (s *Store) locate(key orchestrators.RecordKey) (untyped, string) {
	kind, name, _ := strings.Cut(string(key), "-")
	return s.tables[kind], name
}

// Has reports whether the copy is known to be at least at that version.
func (s *Store) Has(key orchestrators.RecordKey, version orchestrators.Version) bool {
	table, name := s.locate(key)
	return table == nil || version != 0 && table.version(name) >= version
}

// Load fills the store. Nothing else may use the store until it has succeeded once.
func (s *Store) Load(ctx context.Context) error {
	records, err := s.records.ListRecords(ctx, s.Has)
	if err != nil {
		return err
	}
	for _, r := range records {
		if table, name := s.locate(r.Key); !s.Has(r.Key, r.Version) {
			table.remember(name, r)
		}
	}
	return nil
}

// Sync catches up with every write that was made before the call. The list
// only says which records to read: it may itself be older than the copy.
func (s *Store) Sync(ctx context.Context) error {
	differing := map[orchestrators.RecordKey]bool{}
	for _, table := range s.tables {
		for _, key := range table.keys() {
			differing[key] = true
		}
	}
	records, err := s.records.ListRecords(ctx, func(orchestrators.RecordKey, orchestrators.Version) bool { return true })
	if err != nil {
		return err
	}
	for _, r := range records {
		table, name := s.locate(r.Key)
		differing[r.Key] = table != nil && table.version(name) != r.Version
	}
	var keys []orchestrators.RecordKey
	for key, differs := range differing {
		if differs {
			keys = append(keys, key)
		}
	}
	return s.Refresh(ctx, keys...)
}

// Refresh reads these records again.
func (s *Store) Refresh(ctx context.Context, keys ...orchestrators.RecordKey) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, key := range keys {
		if table, name := s.locate(key); table != nil {
			group.Go(func() error { return table.refresh(ctx, name) })
		}
	}
	return group.Wait()
}
