// Package conformance is the one suite that every driver passes.
package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const timeout = 90 * time.Second

// FirstLine is part of what a Serving image prints as it starts.
const FirstLine = "listening on port 8080"

// Images are the three that the suite runs.
type Images struct {
	// Serving listens on 8080 and exits at once on SIGTERM. Exiting ends with code 3.
	Serving, Exiting, Missing string
}

// PushImages stores the images in the test cluster's registry.
func PushImages(t *testing.T) Images {
	push := func(tag, setting string) string {
		image, err := testimage.Open().Push(t.Context(), "conformance:"+tag, testimage.Variant{Env: []string{setting}})
		must.OK(t, err)
		return image.Digest
	}
	return Images{
		Serving: push("serving", "exit_on_sigterm=true"), Exiting: push("exiting", "exit_code=3"),
		Missing: testimage.Open().Address + "/conformance:missing",
	}
}

// Run tests the drivers that newDriver makes, on a cluster where two nodes run replicas.
func Run(t *testing.T, images Images, newDriver func(installation string) (orchestrators.Driver, error)) {
	for name, test := range map[string]func(*rig){
		"records swap by version":               recordsSwapByVersion,
		"one of several writers wins":           oneWriterWins,
		"records hold any bytes":                recordsHoldAnyBytes,
		"secrets":                               secrets,
		"installations do not meet":             installationsDoNotMeet,
		"only a workload's count changes":       onlyTheCountChanges,
		"a lower count stops what MayStop says": lowerCountStopsWhatMayStopSays,
		"failures are explained":                failuresAreExplained,
		"a lack of place is explained":          lackOfPlaceIsExplained,
		"room":                                  room,
		"watch hints at every change":           watchHints,
		"logs":                                  logs,
		"a fit cluster has no error":            examine,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, images: images, newDriver: newDriver}
			r.driver = r.connect()
			test(r)
		})
	}
}

// rig is one test with an installation of its own.
type rig struct {
	*testing.T
	driver    orchestrators.Driver
	images    Images
	newDriver func(string) (orchestrators.Driver, error)
}

// connect returns the driver of a new installation, which is emptied when the test ends.
func (r *rig) connect() orchestrators.Driver {
	d := must.Value(r.newDriver("ct-" + strings.ToLower(rand.Text()[:6])))
	must.Value(d.Connect(r.Context()))
	r.Cleanup(func() {
		ctx := context.WithoutCancel(r.Context())
		for _, w := range must.Value(d.ListWorkloads(ctx)) {
			must.OK(r.T, d.RemoveWorkload(ctx, w.ID))
		}
		for _, id := range must.Value(d.ListSecrets(ctx)) {
			must.OK(r.T, d.RemoveSecret(ctx, id))
		}
		for _, record := range must.Value(d.ListRecords(ctx, knowsNone)) {
			must.OK(r.T, d.DeleteRecord(ctx, record.Key, record.Version))
		}
	})
	return d
}

func knowsNone(orchestrators.RecordKey, orchestrators.Version) bool { return false }

func (r *rig) want(what string, err, kind error) {
	r.Helper()
	if !errors.Is(err, kind) {
		r.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s; the workloads are %+v", what, must.Value(r.driver.ListWorkloads(r.Context())))
		}
	}
}

func examine(r *rig) {
	findings := r.driver.Examine(r.Context())
	if len(findings) == 0 || slices.ContainsFunc(findings, func(f orchestrators.Finding) bool {
		return f.Severity == orchestrators.SeverityError || f.Severity == orchestrators.SeverityWarning && f.Fix == ""
	}) {
		r.Errorf("got %+v", findings)
	}
}
