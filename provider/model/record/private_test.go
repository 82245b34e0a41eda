package record

import (
	"testing"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func TestAFunctionIsPrivateWhileAnyRevisionThatCountsIs(t *testing.T) {
	for _, c := range []struct {
		what            string
		private         int
		serving, target orchestrators.WorkloadID
		first           WorkloadPhase
		want            bool
	}{
		{"accepted, or failed and rolled back", 3, "one", "one", Active, true},
		{"serving while a public one is tried", 1, "one", "two", Active, true},
		{"being tried, with a public one accepted", 2, "one", "two", Active, true},
		{"superseded, with replicas left", 1, "two", "two", Active, true},
		{"replaced", 1, "two", "two", Retired, false},
	} {
		f := &Function{Serving: c.serving, Target: c.target, Workloads: []Workload{{ID: "one", Revision: 1, Phase: c.first}, {ID: "two", Revision: 2}}}
		for number := 1; number <= 3; number++ {
			sent := spec.Sent{}
			if number == c.private {
				sent.Annotations = map[string]string{spec.PrivateKey: "true"}
			}
			f.Revisions = append(f.Revisions, Revision{Number: number, Spec: &spec.Spec{Sent: sent}})
		}
		// As any release stores it: only the annotation.
		if got := must.Value(Decode[Function](must.Value(Encode(f)))).Private(); got != c.want {
			t.Errorf("%s: got %v", c.what, got)
		}
	}
}
