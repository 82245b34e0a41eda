package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func fixture(format int, kind string) []byte {
	return must.Value(os.ReadFile(fmt.Sprintf("testdata/format-%d/%s", format, kind)))
}

// contents returns a stored record's JSON, whatever its fields.
func contents(stored []byte) (tree any) {
	_, body, _ := bytes.Cut(stored, []byte("\n"))
	text := must.Value(io.ReadAll(must.Value(gzip.NewReader(bytes.NewReader(body)))))
	must.Value(0, json.Unmarshal(text, &tree))
	return tree
}

// The fixtures were written by the release that had their format, with their fields set. They are never written again.
func TestRecordsOfEveryFormatOpenWhole(t *testing.T) {
	for format := 1; format <= Format; format++ {
		opensWhole[Function](t, fixture(format, "function"))
		opensWhole[Secret](t, fixture(format, "secret"))
		opensWhole[Namespace](t, fixture(format, "namespace"))
		opensWhole[Providers](t, fixture(format, "providers"))
	}
}

func opensWhole[T Value](t *testing.T, stored []byte) {
	if diff := cmp.Diff(contents(stored), contents(must.Value(Encode(must.Value(Decode[T](stored)))))); diff != "" {
		t.Errorf("%T changes when it is read and written:\n%s", new(T), diff)
	}
}

// Records, secrets and workloads are found by these names.
func TestHandlesNeverChange(t *testing.T) {
	for id, want := range map[spec.ID]string{
		{Name: "resize", Namespace: "openfaas-fn"}:                 "resize-zmbnmzrkmc",
		{Name: "TLS.key-with_a-very-long-name", Namespace: "prod"}: "tlskeywithaverylongn-ozxpih2ytz",
	} {
		if got := Handle(id); got != want {
			t.Errorf("%v: got %s, want %s", id, got, want)
		}
	}
}

func TestNewerFormatIsNotOpened(t *testing.T) {
	_, body, _ := bytes.Cut(fixture(1, "secret"), []byte("\n"))
	if _, err := Decode[Secret](fmt.Appendf(nil, "%d\n%s", Format+1, body)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestHistoryGivesWayButNotARevisionThatRuns(t *testing.T) {
	random, f := rand.NewChaCha8([32]byte{}), &Function{}
	for range 8 {
		noise := make([]byte, 10<<10)
		must.Value(random.Read(noise))
		f.Accept(Revision{Spec: &spec.Spec{Image: fmt.Sprintf("%x", noise)}}, time.Time{})
		f.Workloads = []Workload{{ID: "a", Revision: 1}}
	}
	numbers := func() (kept []int) {
		for _, r := range f.Revisions {
			kept = append(kept, r.Number)
		}
		return kept
	}
	if got := numbers(); !cmp.Equal(got, []int{1, 4, 5, 6, 7, 8}) {
		t.Errorf("the history is %v", got)
	}
	if err := f.Fit(40 << 10); err != nil || !cmp.Equal(numbers(), []int{1, 7, 8}) {
		t.Errorf("in 40 KiB it is %v (error: %v)", numbers(), err)
	}
	if err := f.Fit(15 << 10); !errors.Is(err, orchestrators.ErrInvalid) {
		t.Errorf("in 15 KiB: got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(must.Value(json.Marshal(contents(fixture(1, "function")))))
	f.Add([]byte(`{"revisions":[{"number":1,"spec":{}}],"observed":1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		stored := bytes.NewBufferString("1\n")
		compressor := gzip.NewWriter(stored)
		must.Value(compressor.Write(text))
		must.Value(0, compressor.Close())
		function, err := Decode[Function](stored.Bytes())
		if err != nil || !function.Live() {
			return
		}
		// What the loop takes for granted.
		if function.Scaling(); function.Observed >= function.Newest().Number && function.Revision(function.Workload(function.Target).Revision) == nil {
			t.Errorf("the target of %s has no revision", text)
		}
	})
}
