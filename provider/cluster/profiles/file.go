// Package profiles reads the operator's profiles file, and finds in the cluster what a profile names.
package profiles

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	maxFileBytes = 1 << 20
	// statusAge is how old a reading of the file may be for a status.
	statusAge = time.Second
)

// File is the profiles file. It can change while the provider runs.
type File struct {
	path string

	mu     sync.Mutex
	readAt time.Time
	offers spec.Offers
	err    error
}

// NewFile reads nothing. An empty path offers no profile.
func NewFile(path string) *File { return &File{path: strings.TrimSpace(path)} }

// Read returns what the file offers now.
func (f *File) Read() (spec.Offers, error) { return f.readSince(time.Now()) }

func (f *File) readSince(oldest time.Time) (spec.Offers, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.path != "" && !f.readAt.After(oldest) {
		f.readAt = time.Now()
		if f.offers, f.err = read(f.path); f.err != nil {
			f.err = fmt.Errorf("profiles_file: %w", f.err)
		}
	}
	return f.offers, f.err
}

func read(path string) (spec.Offers, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit, 1 MiB", path)
	}
	offers, err := spec.ParseOffers(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return offers, nil
}

// Apply returns the spec with the profiles that it names, as the file has them now.
func (f *File) Apply(namespace string, s *spec.Spec) (*spec.Spec, error) {
	names := s.ProfileNames()
	if len(names) == 0 {
		return s, nil
	}
	offers, err := f.Read()
	if err != nil {
		return nil, orchestrators.Errorf(orchestrators.ErrUnavailable, "the provider cannot use its %w", err)
	}
	profile, err := offers.Combine(namespace, names)
	if err != nil {
		return nil, err
	}
	return s.WithProfile(profile)
}

// Note says how a stored spec differs from what a deploy would now be given, if it does.
func (f *File) Note(namespace string, s *spec.Spec) string {
	if s.Profile == nil {
		if s.Sent.Annotations[spec.ProfileKey] != "" && len(s.ProfileNames()) > 0 {
			return "it was deployed before profiles had any effect, and runs without: deploy it again to take them up"
		}
		return ""
	}
	offers, err := f.readSince(time.Now().Add(-statusAge))
	if err != nil {
		return fmt.Sprintf("it runs as it was deployed, but the provider cannot use its %v", err)
	}
	switch current, err := offers.Combine(namespace, s.Profile.Names); {
	case err != nil:
		return fmt.Sprintf("the file has changed since it was deployed, and a deploy would now be refused: %v", err)
	case !current.Equal(s.Profile):
		return fmt.Sprintf("the file has changed %s since it was deployed: deploy it again to take that up", s.Profile)
	}
	return ""
}
