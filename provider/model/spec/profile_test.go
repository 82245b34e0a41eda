package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const everyKey = `
profiles:
  all:
    namespaces: [shop]
    networks: [backend]
    services: [redis, shop/order-db]
    volumes:
      - {source: files, target: /data, node: a, driver: local, options: {type: nfs, o: "addr=10.0.0.9"}}
      - {source: models, target: /models, shared: true, readOnly: true, type: csi}
    runtime: runsc
    user: "1000:1000"
    dns: {servers: [10.0.0.2], search: [corp], options: ["ndots:2"]}
    hosts: {db.internal: 10.0.0.5, v6: "fd00::1"}
    shmSize: 256Mi
    constraints: [disk=ssd]
    spread: [zone]
`

func TestProfileReadsTheSameHoweverItIsTyped(t *testing.T) {
	want := Offers{"all": {Namespaces: []string{"shop"}, Profile: Profile{
		Names: []string{"all"}, Services: []string{"redis", "shop/order-db"},
		Constraints: []orchestrators.Constraint{{Field: orchestrators.NodeLabel, Key: "disk", Operator: orchestrators.Equal, Value: "ssd", Text: "disk=ssd"}},
		Grants: orchestrators.Grants{
			Networks: []string{"backend"}, Runtime: "runsc", User: "1000:1000", ShmBytes: 256 << 20,
			Volumes: []orchestrators.Volume{
				{Source: "files", Target: "/data", Node: "a", Driver: "local", Options: pairs{"type": "nfs", "o": "addr=10.0.0.9"}},
				{Source: "models", Target: "/models", Shared: true, ReadOnly: true, Type: orchestrators.CSIVolume},
			},
			DNS:    orchestrators.DNS{Servers: []string{"10.0.0.2"}, Search: []string{"corp"}, Options: []string{"ndots:2"}},
			Hosts:  []orchestrators.Host{{Name: "db.internal", Address: "10.0.0.5"}, {Name: "v6", Address: "fd00::1"}},
			Spread: []orchestrators.Spread{{Field: orchestrators.NodeLabel, Key: "zone"}},
		},
	}}}
	for _, respell := range [][]string{
		{}, {"\n", "\r\n"}, {"\nprofiles", "\ufeff---\nProfiles"}, {"all:", "ALL:"}, {"[shop]", "shop"}, {"[backend]", "[backend, ' backend']"},
		{"readOnly: true", "read_only: YES"}, {"shmSize: 256Mi", "shm_size: 256 mb"}, {"/data", "/data/"}, {"csi", "CSI"}, {`"1000:1000"`, "1000:1000"},
		{`{db.internal: 10.0.0.5, v6: "fd00::1"}`, `["DB.internal:10.0.0.5", "v6=[fd00:0::1]"]`}, {"[zone]", "node.labels.zone"}, {"[zone]", "${meta.zone}"},
		{"[shop]", "&who [shop]", "[zone]\n", "[zone]\n---\n"},
	} {
		got, err := ParseOffers([]byte(strings.NewReplacer(respell...).Replace(everyKey)))
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("with %q: error %v and\n%s", respell, err, diff)
		}
	}
}

func TestMistakesInTheFileNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, typed, want string }{
		{"profiles:", "profile:", "line 2: the key \"profile\" is not known here: did you mean profiles?"},
		{"    namespaces: [shop]\n", "", "line 3: profile all has no namespaces"},
		{"[shop]", "[Shop]", "line 4: namespace \"Shop\" is not valid"},
		{"networks: [backend]", "privileged: true", "line 5: the key \"privileged\" is not known here: use constraints, dns,"},
		{"[backend]", "[[backend]]", "line 5: expected one value"},
		{"[redis,", "['${x}',", "line 6: \"${x}\" is not a service's name"},
		{"shop/order-db", "shop/redis", "line 3: profile all: the variables REDIS_* would be set twice"},
		{"source: files", "source: /var/run", "line 8: \"/var/run\" is not a volume's name"},
		{"target: /data, ", "", "line 8: a volume needs a source and a target"},
		{"/data", "data", "line 8: \"data\" is not a directory"},
		{"/data", "/var/openfaas/secrets/x", "line 8: /var/openfaas/secrets holds"},
		{"/data", "/models", "the target /models would be set twice"},
		{"/data", "/dev/shm", "shmSize and a volume"},
		{"source: models", "source: files", "line 9: the volume files is described otherwise on line 8"},
		{"shared: true", "shared: maybe", "line 9: \"maybe\" is not true or false"},
		{"runtime: runsc", "User: a", "line 11: \"user\" is also on line 10"},
		{"runtime: runsc", "runtime:", "line 10: the value is missing"},
		{"10.0.0.2", "'10.0.0.2:53'", "line 12: \"10.0.0.2:53\" is not an IP address"},
		{"256Mi", "256", "line 14: \"256\" has no unit"},
		{"disk=ssd", "disk", "line 15: \"disk\": write it like"},
		{"    spread", "\tspread", "line 16: "},
		{"[zone]\n", "[zone]\n---\nprofiles:\n", "line 17: a second document"},
	} {
		if _, err := ParseOffers([]byte(strings.Replace(everyKey, c.old, c.typed, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.typed, err, c.want)
		}
	}
}

var testOffers = must.Value(ParseOffers([]byte(`
profiles:
  db: {namespaces: "*", services: redis, user: a}
  files: {namespaces: "*", volumes: {source: files, target: /data}}
  root: {namespaces: "*", user: root}
  shop: {namespaces: shop}
`)))

func underProfiles(t *testing.T, d types.FunctionDeployment) (*Spec, error) {
	s := mustParse(t, d)
	profile, err := testOffers.Combine(DefaultNamespace, s.ProfileNames())
	if err != nil {
		return nil, err
	}
	return s.WithProfile(profile)
}

func TestVolumeThatIsNotSharedMeansOneReplica(t *testing.T) {
	for _, labels := range []pairs{nil, {scaleKeys + "factor": "0"}, {scaleKeys + "min": "0", scaleKeys + "max": "1"}, {rolloutKeys + "strategy": "auto"}} {
		s, err := underProfiles(t, deployment(labels, pairs{"Com.OpenFaaS.Profile": " Files ,db,, files"}))
		must.OK(t, err)
		var stored Spec
		must.OK(t, json.Unmarshal(encode(t, s), &stored))
		if stored.Scaling.Highest() != 1 || stored.Rollout.Strategy != Recreate || stored.Profile.String() != "profiles db, files" || !stored.Profile.Equal(s.Profile) {
			t.Errorf("with %v: got %+v", labels, stored)
		}
	}
}

func TestProfileRefusals(t *testing.T) {
	for want, labels := range map[string]pairs{
		`there is no profile "dbs": functions in openfaas-fn may use db, files, root`: {ProfileKey: "dbs"},
		"profile shop is not offered to the namespace openfaas-fn":                    {ProfileKey: "shop"},
		"cannot be used together: they give two values for user":                      {ProfileKey: "db,root"},
		"envVars: REDIS_PORT comes from the service redis":                            {ProfileKey: "db"},

		"remove com.openfaas.scale.min":        {ProfileKey: "files", scaleKeys + "min": "2"},
		"remove com.openfaas.scale.max":        {ProfileKey: "files", scaleKeys + "max": "2", scaleKeys + "factor": "0"},
		"remove com.openfaas.rollout.strategy": {ProfileKey: "files", rolloutKeys + "strategy": "rolling"},
		"remove com.openfaas.rollout.steps":    {ProfileKey: "files", rolloutKeys + "steps": "10%:1m"},
		"remove com.openfaas.rollout.surge":    {ProfileKey: "files", rolloutKeys + "surge": "1"},
	} {
		d := deployment(labels, nil)
		d.EnvVars = pairs{"REDIS_PORT": "6379"}
		if _, err := underProfiles(t, d); !errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestGPUsAreALimit(t *testing.T) {
	type resources = types.FunctionResources
	for _, c := range []struct {
		limits, requests resources
		want             string
	}{
		{resources{NvidiaGPU: " 2 ", AmdGPU: "1"}, resources{}, "2 nvidia.com/gpu and 1 amd.com/gpu"},
		{resources{}, resources{AmdGPU: "1"}, "1 amd.com/gpu"},
		{resources{NvidiaGPU: "1"}, resources{NvidiaGPU: "1"}, "1 nvidia.com/gpu"},
		{resources{NvidiaGPU: "2"}, resources{NvidiaGPU: "1"}, "requests has 1 nvidia.com/gpu but limits has 2 nvidia.com/gpu: give GPUs in limits alone"},
		{resources{NvidiaGPU: "0.5"}, resources{}, `limits.nvidia.com/gpu: "0.5" is not a whole number from 0 to 64`},
	} {
		d := deployment(nil, nil)
		d.Limits, d.Requests = &c.limits, &c.requests
		if _, s, err := Parse(d); err != nil && err.Error() != c.want || err == nil && FormatGPUs(s.Limits.GPUs)+FormatGPUs(s.Requests.GPUs) != c.want {
			t.Errorf("got %+v and %v, want %s", s, err, c.want)
		}
	}
}

func TestTheManualsProfilesAreValid(t *testing.T) {
	page := must.Value(os.ReadFile("../../../docs/profiles.md"))
	files := regexp.MustCompile("(?s)\n(profiles:\n.*?)END").FindAllSubmatch(page, -1)
	for _, file := range files {
		must.Value(ParseOffers(bytes.ReplaceAll(file[1], []byte("$DATA_NODE"), []byte("node-1"))))
	}
	if len(files) < 2 {
		t.Errorf("the page has %d files", len(files))
	}
}

func FuzzParseOffers(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte("profiles: &a {b: *a}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		offers, err := ParseOffers(text)
		if err != nil {
			return
		}
		// Or status would say that the file has changed.
		for _, offer := range offers {
			var stored Profile
			must.OK(t, json.Unmarshal(encode(t, offer.Profile), &stored))
			if !stored.Equal(&offer.Profile) {
				t.Errorf("%+v is stored as %+v", offer.Profile, stored)
			}
		}
	})
}
