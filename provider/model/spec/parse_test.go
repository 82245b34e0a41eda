package spec

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/openfaas/faas-provider/types"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

type pairs = map[string]string

func deployment(labels, annotations pairs) types.FunctionDeployment {
	return types.FunctionDeployment{Service: "resize", Image: "registry.test/resize:1", Labels: &labels, Annotations: &annotations}
}

func mustParse(t rapid.TB, d types.FunctionDeployment) *Spec {
	t.Helper()
	_, s, err := Parse(d)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func defaults() Spec {
	return Spec{
		Image: "registry.test/resize:1",
		Probes: Probes{
			Health: orchestrators.Probe{Path: "/_/health", Period: 5 * time.Second, Timeout: 3 * time.Second, FailureThreshold: 3, SuccessThreshold: 1},
			Ready:  orchestrators.Probe{Path: "/_/health", Period: time.Second, Timeout: 900 * time.Millisecond, FailureThreshold: 2, SuccessThreshold: 1},
		},
		Scaling: Scaling{Min: 1, Max: 20, Metric: RPS, Target: 45, DownWindow: time.Minute},
		Rollout: Rollout{Strategy: Auto, SurgePercent: 100, Deadline: 5 * time.Minute},
	}
}

func TestSettingsMeanTheSameAsLabelsAndAnnotations(t *testing.T) {
	for name, c := range map[string]struct {
		given pairs
		want  func(*Spec)
	}{
		"none":            {nil, func(*Spec) {}},
		"others' keys":    {pairs{"topic": "a", "com.openfaas.queue": "q", "com.openfaas.git-sha": "1", "com.openfaas.profile": "p", scaleKeys + "factor": "20"}, func(*Spec) {}},
		"min raises max":  {pairs{scaleKeys + "min": "30"}, func(s *Spec) { s.Scaling.Min, s.Scaling.Max = 30, 30 }},
		"min 0 sleeps":    {pairs{scaleKeys + "min": "0"}, func(s *Spec) { s.Scaling.SleepAfter = 15 * time.Minute }},
		"zero":            {pairs{scaleKeys + "zero": "True", scaleKeys + "zero-duration": "2 min"}, func(s *Spec) { s.Scaling.SleepAfter = 2 * time.Minute }},
		"duration alone":  {pairs{scaleKeys + "zero-duration": "2m"}, func(*Spec) {}},
		"factor 0 is off": {pairs{scaleKeys + "min": "2", scaleKeys + "factor": "0"}, func(s *Spec) { s.Scaling.Min, s.Scaling.Max, s.Scaling.ManualMax = 2, 2, 20 }},
		"load": {
			pairs{" com.OpenFaaS.scale.Type": "Capacity ", scaleKeys + "target": "10", scaleKeys + "target-proportion": "50 %", scaleKeys + "down.window": "0", scaleKeys + "max": "4.0"},
			func(s *Spec) { s.Scaling = Scaling{Min: 1, Max: 4, Metric: Capacity, Target: 5} },
		},
		"rollout": {
			pairs{rolloutKeys + "strategy": "Rolling", rolloutKeys + "surge": "2", rolloutKeys + "deadline": "90"},
			func(s *Spec) { s.Rollout = Rollout{Strategy: Rolling, Surge: 2, Deadline: 90 * time.Second} },
		},
		"queue":       {pairs{scaleKeys + "type": "Queue"}, func(s *Spec) { s.Scaling.Metric = Queue }},
		"surge share": {pairs{rolloutKeys + "surge": "25%"}, func(s *Spec) { s.Rollout.SurgePercent = 25 }},
		"health path is the ready path": {
			pairs{healthKeys + "path": "healthz", healthKeys + "initialDelay": "30s"},
			func(s *Spec) {
				s.Probes.Health.Path, s.Probes.Ready.Path, s.Probes.ReadyPathGiven = "/healthz", "/healthz", true
				s.Probes.Health.InitialDelay = 30 * time.Second
			},
		},
		"the watchdog's health path proves nothing": {pairs{healthKeys + "path": "/_/health"}, func(*Spec) {}},
		"readiness": {
			pairs{readyKeys + "path": "/_/ready?x=1", readyKeys + "initialDelaySeconds": "2", readyKeys + "periodSeconds": "3", readyKeys + "timeoutSeconds": "4", readyKeys + "failureThreshold": "5", readyKeys + "successThreshold": "6"},
			func(s *Spec) {
				s.Probes.ReadyPathGiven = true
				s.Probes.Ready = orchestrators.Probe{Path: "/_/ready?x=1", InitialDelay: 2 * time.Second, Period: 3 * time.Second, Timeout: 4 * time.Second, FailureThreshold: 5, SuccessThreshold: 6}
			},
		},
	} {
		want := defaults()
		c.want(&want)
		for _, d := range []types.FunctionDeployment{deployment(c.given, nil), deployment(nil, c.given), deployment(c.given, c.given)} {
			if diff := cmp.Diff(&want, mustParse(t, d), cmpopts.IgnoreTypes(Sent{})); diff != "" {
				t.Errorf("%s:\n%s", name, diff)
			}
		}
	}
}

func TestRefusalsNameTheFieldAndTheFix(t *testing.T) {
	for fields, phrase := range map[string]string{
		`"image":""`:                                            "image is missing",
		`"image":"https://registry.test/a"`:                     "no http://",
		`"image":"registry.test/Resize"`:                        "lower case",
		`"envVars":{"a=b":"c"}`:                                 "envVars",
		`"envVars":{"":"c"}`:                                    "envVars: one has no name",
		`"envVars":{"a":"\u0000"}`:                              "NUL",
		`"envVars":{"port":"70000"}`:                            "envVars.port",
		`"envProcess":"a\u0000"`:                                "NUL",
		`"secrets":["../x"]`:                                    "secrets: secret name",
		`"constraints":["ssd"]`:                                 `constraints: "ssd"`,
		`"limits":{"memory":"128"}`:                             "limits.memory",
		`"requests":{"cpu":"1000"}`:                             "requests.cpu",
		`"limits":{"intel.com/gpu":"1"}`:                        "limits.intel.com/gpu",
		`"labels":{"faas_function":"another"}`:                  "provider's own",
		`"annotations":{"a":"` + big(33) + `"}`:                 "32768",
		`"constraints":["a=` + big(12) + `"]`:                   "32768",
		`"envProcess":"a","envVars":{"fprocess":"b"}`:           "once",
		`"envVars":{"jwt_auth":"true"}`:                         "com.openfaas.private",
		`"limits":{"memory":"1Gi"},"requests":{"memory":"2Gi"}`: "requests.memory (2 GiB) is above limits.memory (1 GiB)",
		`"limits":{"cpu":"500m"},"requests":{"cpu":"1"}`:        "requests.cpu (1 core) is above limits.cpu (0.5 cores)",

		`"labels":{"~scale.min":"abc"}`:                        "label com.openfaas.scale.min",
		`"labels":{"~scale.min":"-1"}`:                         "from 0 to 1000",
		`"labels":{"~scale.min":"1.5"}`:                        "whole number",
		`"labels":{"~scale.max":"0"}`:                          "from 1 to 1000",
		`"labels":{"~scale.min":"5","~scale.max":"2"}`:         "is above",
		`"labels":{"~scale.min":"0","~scale.zero":"false"}`:    "remove one",
		`"labels":{"~scale.type":"gpu"}`:                       "use one of rps, capacity",
		`"labels":{"~scale.target":"NaN"}`:                     "not a number",
		`"labels":{"~scale.target-proportion":"90"}`:           "0.9 or 90%",
		`"labels":{"~scale.zero-duration":"0"}`:                "out of range",
		`"labels":{"~scale.zero_duration":"1m"}`:               "did you mean com.openfaas.scale.zero-duration?",
		`"labels":{"com.openfass.scale.min":"1"}`:              "did you mean com.openfaas.scale.min?",
		`"annotations":{"~rollout.stratgy":"auto"}`:            "did you mean com.openfaas.rollout.strategy?",
		`"annotations":{"~ready.path":"/r"}`:                   "did you mean com.openfaas.ready.http.path?",
		`"annotations":{"~rollout.surge":"0"}`:                 "recreate",
		`"annotations":{"~ready.http.path":"http://a.test/r"}`: "no host",
		`"annotations":{"~ready.http.path":"/a\r\nb"}`:         "not a path",
		`"annotations":{"~health.http.periodSeconds":"0"}`:     "out of range",

		`"labels":{"~rollout.surge":"1"},"annotations":{"~rollout.surge":"1%"}`: "give one value",
	} {
		d := types.FunctionDeployment{Service: "resize", Image: "registry.test/resize:1"}
		if err := json.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "~", "com.openfaas.")+"}"), &d); err != nil {
			t.Fatal(err)
		}
		if _, _, err := Parse(d); !isRefusal(err, phrase) {
			t.Errorf("%.100s: got %v, want a refusal with %q", fields, err, phrase)
		}
	}
}

func big(kiB int) string { return strings.Repeat("x", kiB<<10) }

func TestTwoSpellingsOfOneValueAgree(t *testing.T) {
	s := mustParse(t, deployment(pairs{rolloutKeys + "deadline": "120"}, pairs{rolloutKeys + "deadline": "2m"}))
	if s.Rollout.Deadline != 2*time.Minute {
		t.Errorf("deadline is %v", s.Rollout.Deadline)
	}
}

func TestWhatIsSentIsKeptBesideWhatItMeans(t *testing.T) {
	d := types.FunctionDeployment{
		Service: "resize", Image: " registry.test/resize:1\n", EnvProcess: "cat", ReadOnlyRootFilesystem: true,
		Secrets: []string{"b", " a", "b"}, Constraints: []string{" disk=ssd"},
		Limits: &types.FunctionResources{Memory: "10 m", NvidiaGPU: "0"}, Requests: &types.FunctionResources{CPU: "0.5"},
	}
	want := defaults()
	want.Sent = Sent{
		Image: d.Image, EnvProcess: "cat", ReadOnlyRoot: true, Secrets: []string{"b", " a", "b"}, Constraints: []string{" disk=ssd"},
		Limits: Quantities{Memory: "10 m"}, Requests: Quantities{CPU: "0.5"},
	}
	want.Secrets, want.Limits.MemoryBytes, want.Requests.MilliCPU = []string{"a", "b"}, 10<<20, 500
	want.Constraints = []orchestrators.Constraint{{Field: orchestrators.NodeLabel, Key: "disk", Operator: orchestrators.Equal, Value: "ssd", Text: "disk=ssd"}}
	if diff := cmp.Diff(&want, mustParse(t, d)); diff != "" {
		t.Error(diff)
	}
}

func TestSentIsEqualExactlyWhenItsJSONIs(t *testing.T) {
	small := rapid.Custom(func(t *rapid.T) Sent {
		var s Sent
		field := rapid.SampledFrom([]string{
			`"image":"a"`, `"envProcess":"a"`, `"env":{}`, `"env":{"a":""}`, `"labels":{"a":""}`, `"annotations":{"a":""}`, `"secrets":[]`, `"secrets":["a"]`,
			`"constraints":["a"]`, `"limits":{"cpu":"1"}`, `"requests":{"cpu":"1"}`, `"readOnlyRoot":true`, ``,
		})
		if err := json.Unmarshal([]byte("{"+field.Draw(t, "field")+"}"), &s); err != nil {
			t.Fatal(err)
		}
		return s
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := small.Draw(t, "a"), small.Draw(t, "b")
		if want := string(encode(t, a)) == string(encode(t, b)); a.Equal(b) != want {
			t.Fatalf("Equal is %v", !want)
		}
	})
}

func encode[T any](t rapid.TB, value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func knownKeys() []string {
	s := newSettings(Sent{})
	_ = s.readAll(&Spec{})
	readRetry(s)
	return s.known
}

// checkOutcome holds Parse to its promise: a refusal, or a sound spec that survives being stored.
func checkOutcome(t rapid.TB, d types.FunctionDeployment) {
	_, s, err := Parse(d)
	if err != nil {
		if !errors.Is(err, orchestrators.ErrInvalid) || strings.Contains(err.Error(), "%!") && !strings.Contains(string(encode(t, d)), "%!") {
			t.Fatalf("bad refusal: %v", err)
		}
		return
	}
	scaling, rollout, ready := s.Scaling, s.Rollout, s.Probes.Ready
	if scaling.Min < 1 || scaling.Min > scaling.Max || scaling.Max > MaxReplicas || scaling.Target <= 0 ||
		rollout.Surge+rollout.SurgePercent < 1 || rollout.Deadline <= 0 || ready.Period <= 0 || ready.Path[0] != '/' ||
		s.Limits.MemoryBytes < 0 || s.Limits.MilliCPU < 0 || s.Watchdog(Image{}).Port == 0 {
		t.Fatalf("unsound spec: %+v", s)
	}
	var stored Spec
	data := encode(t, s)
	if err := json.Unmarshal(data, &stored); err != nil || len(data) > MaxBytes {
		t.Fatalf("%d bytes, %v", len(data), err)
	}
	if diff := cmp.Diff(s, &stored, cmpopts.EquateEmpty()); diff != "" {
		t.Fatal(diff)
	}
}

func TestAnySettingsGiveASoundSpecOrARefusal(t *testing.T) {
	value := rapid.OneOf(rapid.StringMatching(`-?[0-9]{1,3}(\.5)?(s|m|%)?`), rapid.SampledFrom([]string{"0", "true", "auto", "rps"}), rapid.String())
	given := rapid.MapOfN(rapid.SampledFrom(knownKeys()), value, 0, 2)
	rapid.Check(t, func(t *rapid.T) { checkOutcome(t, deployment(given.Draw(t, "labels"), given.Draw(t, "annotations"))) })
}

func FuzzParse(f *testing.F) {
	f.Add("registry.test/a:1", "1.5Gi", "100m", "${meta.a} regexp ^b", uint8(0), "5 s")
	f.Add("a", "", "", "node.role==worker", uint8(13), "0")
	keys := knownKeys()
	f.Fuzz(func(t *testing.T, image, memory, cpu, constraint string, key uint8, value string) {
		d := deployment(pairs{keys[int(key)%len(keys)]: value}, nil)
		d.Image, d.Constraints, d.Limits = image, []string{constraint}, &types.FunctionResources{Memory: memory, CPU: cpu}
		// A deployment arrives as JSON, so it holds only UTF-8.
		var received types.FunctionDeployment
		if err := json.Unmarshal(encode(t, d), &received); err != nil {
			t.Fatal(err)
		}
		checkOutcome(t, received)
	})
}

func TestWatchdog(t *testing.T) {
	const child = "http://127.0.0.1:8082"
	for name, c := range map[string]struct {
		image, user pairs
		want        Watchdog
	}{
		"nothing set":          {nil, nil, Watchdog{Port: 8080}},
		"official template":    {pairs{"mode": "http", "upstream_url": child}, nil, Watchdog{Port: 8080, ChildPort: 8082}},
		"not HTTP mode":        {pairs{"mode": "http", "upstream_url": child}, pairs{"mode": "streaming"}, Watchdog{Port: 8080}},
		"the longer name wins": {pairs{"mode": "http", "http_upstream_url": "http://localhost"}, pairs{"upstream_url": child}, Watchdog{Port: 8080, ChildPort: 80}},
		"remote upstream":      {pairs{"mode": "http", "upstream_url": "http://db.test:8082"}, nil, Watchdog{Port: 8080}},
		"upstream is itself":   {pairs{"mode": "http", "upstream_url": child}, pairs{"port": "8082"}, Watchdog{Port: 8082}},
		"the user's win": {
			pairs{"port": "9000", "max_inflight": "1", "write_timeout": "10s"}, pairs{"max_inflight": "5", "write_timeout": "90", "healthcheck_interval": "1s"},
			Watchdog{Port: 9000, MaxInflight: 5, WriteTimeout: 90 * time.Second, LingerSet: true},
		},
		"what the watchdog ignores": {pairs{"write_timeout": "10s"}, pairs{"max_inflight": " 5", "write_timeout": "2 min"}, Watchdog{Port: 8080}},
		"negative":                  {nil, pairs{"max_inflight": "-1", "write_timeout": "-1"}, Watchdog{Port: 8080}},
	} {
		s := Spec{Sent: Sent{Env: c.user}}
		if got := s.Watchdog(Image{Env: c.image}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestReferenceListsEveryKeyAndSpelling(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	terms := append(knownKeys(), WatchdogVariables...)
	terms = append(terms, NameLabel)
	for field := range nodeFields {
		terms = append(terms, field)
	}
	for prefix := range keyedFields {
		terms = append(terms, prefix+"KEY")
	}
	for operator := range operators {
		terms = append(terms, operator)
	}
	for _, term := range terms {
		if !strings.Contains(string(page), "`"+term+"`") {
			t.Errorf("docs/reference.md does not list `%s`", term)
		}
	}
}
