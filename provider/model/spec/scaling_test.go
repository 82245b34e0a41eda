package spec

import (
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/types"
)

func TestCPUTargetIsInMillicores(t *testing.T) {
	parse := func(target, limit string) (*Spec, error) {
		labels := map[string]string{scaleKeys + "type": " CPU ", scaleKeys + "target": target}
		_, s, err := Parse(types.FunctionDeployment{Service: "a", Image: "r.test/a", Labels: &labels, Limits: &types.FunctionResources{CPU: limit}})
		return s, err
	}
	for _, target := range []string{"500", "500m", " 500 m ", "500.0"} {
		if s, err := parse(target, "500m"); err != nil || s.Scaling.Metric != CPU || s.Scaling.Target != 450 {
			t.Errorf("%q: got %+v, %v", target, s, err)
		}
	}
	for target, want := range map[string]string{"0.5": "half a core as 500", "1": "millicores", "80%": "millicores", "500Mi": "millicores", "600": "limits.cpu (500m)"} {
		if _, err := parse(target, "500m"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q in it", target, err, want)
		}
	}
}
