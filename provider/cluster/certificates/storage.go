package certificates

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"golang.org/x/time/rate"

	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	requestTimeout = 5 * time.Second
	lockLease      = time.Minute
	lockPause      = 250 * time.Millisecond
	// challengeReads bounds, for each second, what strangers can make the provider ask of the orchestrator.
	challengeReads = 20
)

var errLocked = errors.New("another provider holds the lock")

// storage is where certmagic's issuer shares the account and the pending challenges among providers.
type storage struct {
	vault
	reads *rate.Limiter
}

func newStorage(v vault) *storage {
	return &storage{vault: v, reads: rate.NewLimiter(challengeReads, 2*challengeReads)}
}

func isChallenge(path string) bool { return strings.Contains(path, "/challenge_tokens/") }

// Load asks the orchestrator if it can, since an authority may come before the news of its challenge.
func (s *storage) Load(ctx context.Context, path string) ([]byte, error) {
	name := s.name(path)
	if !isChallenge(path) || s.reads.Allow() {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if _, err := s.records.Read(ctx, name); err != nil && !isChallenge(path) {
			return nil, err
		}
	}
	e := s.records.Cached(name)
	if value := s.decrypt(name, e.Value); value != nil || e.Err != nil {
		return value, e.Err
	}
	return nil, fs.ErrNotExist
}

func (s *storage) Store(ctx context.Context, path string, value []byte) error {
	var keepUntil time.Time
	if isChallenge(path) {
		keepUntil = time.Now().Add(time.Hour)
	}
	return s.replace(ctx, path, s.encrypt(s.name(path), value, keepUntil))
}

func (s *storage) Delete(ctx context.Context, path string) error { return s.replace(ctx, path, nil) }

func (s *storage) replace(ctx context.Context, path string, next *record.Encrypted) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.records.Update(ctx, s.name(path), func(*record.Encrypted) (*record.Encrypted, error) { return next, nil })
}

// Lock guards only the registering of the account, which takes far less than the lease.
func (s *storage) Lock(ctx context.Context, lock string) error {
	for {
		err := s.records.Update(ctx, s.name("locks/"+lock), func(held *record.Encrypted) (*record.Encrypted, error) {
			if held != nil && time.Now().Before(held.KeepUntil) {
				return nil, errLocked
			}
			return &record.Encrypted{KeepUntil: time.Now().Add(lockLease).UTC()}, nil
		})
		if !errors.Is(err, errLocked) || !pace.Sleep(ctx, lockPause) {
			return err
		}
	}
}

func (s *storage) Unlock(ctx context.Context, lock string) error { return s.Delete(ctx, "locks/"+lock) }

func (s *storage) Exists(ctx context.Context, path string) bool {
	_, err := s.Load(ctx, path)
	return err == nil
}

// List cannot work, as names hide their paths. An issuer that is given an email address never lists.
func (*storage) List(context.Context, string, bool) ([]string, error) {
	return nil, errors.ErrUnsupported
}

func (*storage) Stat(context.Context, string) (certmagic.KeyInfo, error) {
	return certmagic.KeyInfo{}, errors.ErrUnsupported
}
