package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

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
	checkKind[Function](t, "function", "deleted", "revisions.spec.probes.ready.initialDelay")
	checkKind[Events](t, "events", "revisions.output.revision")
	checkKind[Secret](t, "secret")
	checkKind[Namespace](t, "namespace")
	checkKind[Providers](t, "providers", "members.reads")
	checkKind[Token](t, "token")
	checkKind[Domain](t, "domain")
	checkKind[Encrypted](t, "encrypted")
}

// checkKind also fails for a field that an older release would drop: one that is
// missing from the fixture of the format that its tag names, or of format 1.
func checkKind[T Value](t *testing.T, kind string, notInFixtures ...string) {
	newest := FormatIn[T](Readable)
	for format := 1; format <= newest; format++ {
		stored := fixture(format, kind)
		again := must.Value(Encode(must.Value(Decode[T](stored))))
		if diff := cmp.Diff(contents(stored), contents(again)); diff != "" || stored[0] != again[0] {
			t.Errorf("a %s of format %d is written back as format %c:\n%s", kind, format, again[0], diff)
		}
	}
	eachField(reflect.TypeFor[T](), nil, 1, func(path []string, format int) {
		name := strings.Join(path, ".")
		exempt := slices.ContainsFunc(notInFixtures, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if !exempt && (format > newest || !has(contents(fixture(format, kind)), path)) {
			t.Errorf("%s: %s is not part of format %d: tag it with a new format, raise Readable, and add a fixture", kind, name, format)
		}
	})

	_, body, _ := bytes.Cut(fixture(1, kind), []byte("\n"))
	_, err := Decode[T](fmt.Appendf(nil, "%d\n%s", newest+1, body))
	if err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a %s of a newer format: got %v", kind, err)
	}
}

func eachField(of reflect.Type, path []string, format int, visit func(path []string, format int)) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice || of.Kind() == reflect.Map {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		return
	}
	for field := range of.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && name != "-" {
			tagged, _ := strconv.Atoi(field.Tag.Get("format"))
			inner := append(slices.Clone(path), name)
			visit(inner, max(format, tagged))
			eachField(field.Type, inner, max(format, tagged), visit)
		}
	}
}

func has(tree any, path []string) bool {
	switch node := tree.(type) {
	case []any:
		return len(path) == 0 || slices.ContainsFunc(node, func(item any) bool { return has(item, path) })
	case map[string]any:
		return len(path) == 0 || has(node[path[0]], path[1:])
	}
	return tree != nil && len(path) == 0
}

func TestOnlyANewerFieldRaisesTheFormat(t *testing.T) {
	f := must.Value(Decode[Function](fixture(1, "function")))
	f.Revisions[1].Image.Platforms = []orchestrators.Platform{{OS: "linux", Arch: "arm64"}}
	if format, field := FormatOf(f); format != 2 || field != "Platforms" {
		t.Errorf("got format %d for %s", format, field)
	}
	f = must.Value(Decode[Function](fixture(2, "function")))
	ClearNewer(f, 1)
	if diff := cmp.Diff(contents(fixture(1, "function")), contents(must.Value(Encode(f)))); diff != "" {
		t.Errorf("without its newer fields, it differs from format 1:\n%s", diff)
	}
}

func TestAMetricThatFormat1LacksRaisesTheFormat(t *testing.T) {
	for metric, want := range map[spec.Metric]byte{spec.Capacity: '1', spec.Queue: '2', spec.CPU: '3'} {
		f := must.Value(Decode[Function](fixture(1, "function")))
		f.Revisions[1].Spec.Scaling.Metric = metric
		if stored := must.Value(Encode(f)); stored[0] != want {
			t.Errorf("%s is stored as format %c", metric, stored[0])
		}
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
		if function.InForce(); function.Observed >= function.Newest().Number && function.Revision(function.Workload(function.Target).Revision) == nil {
			t.Errorf("the target of %s has no revision", text)
		}
	})
}
