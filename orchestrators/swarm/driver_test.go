package swarm

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/versions"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func driverOf(t *testing.T, engine http.HandlerFunc) *Driver {
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())
	d, err := New(Config{Installation: "test"})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

const (
	overlayList = `[{"Name":"n","Driver":"overlay","Labels":{"openfaas":"true"},"IPAM":{"Config":[{"Subnet":"10.0.0.0/16"}]}}]`
	managerInfo = `{"Swarm":{"LocalNodeState":"active","ControlAvailable":true}}`
)

var versionedPath = regexp.MustCompile(`^/v([\d.]+)(/.*)`)

func TestVersionIsNegotiatedWithinTheEnginesRules(t *testing.T) {
	for name, c := range map[string]struct{ oldest, newest, pinned, refusal string }{
		"Docker 29":                 {"1.44", "1.52", "", ""},
		"Docker 29, an old setting": {"1.44", "1.52", "1.30", "leave DOCKER_API_VERSION unset"},
		"Docker 19":                 {"1.12", "1.40", "", "upgrade to Docker 20.10"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("DOCKER_API_VERSION", c.pinned)
			_, err := driverOf(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Api-Version", c.newest)
				switch parts := versionedPath.FindStringSubmatch(r.URL.Path); {
				case parts == nil:
				case versions.LessThan(parts[1], c.oldest) || versions.GreaterThan(parts[1], c.newest):
					http.Error(w, "client version "+parts[1]+" is not supported", http.StatusBadRequest)
				case parts[2] == "/networks":
					fmt.Fprint(w, overlayList)
				default:
					fmt.Fprint(w, managerInfo)
				}
			}).Connect(t.Context())
			if c.refusal == "" && err != nil || c.refusal != "" && (!errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestOnlySwarmsOwn404IsNotFound(t *testing.T) {
	for _, c := range []struct {
		status int
		text   string
		want   error
	}{
		{404, "config test.key not found", orchestrators.ErrNotFound},
		{404, "page not found", orchestrators.ErrUnavailable},
		{500, "rpc error: code = Unknown desc = The swarm does not have a leader", orchestrators.ErrUnavailable},
		{503, "This node is not a swarm manager", orchestrators.ErrUnavailable},
	} {
		d := driverOf(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/_ping" {
				http.Error(w, c.text, c.status)
			}
		})
		d.engine.NegotiateAPIVersionPing(types.Ping{APIVersion: oldestAPI})
		if _, err := d.GetRecord(t.Context(), "key"); !errors.Is(err, c.want) {
			t.Errorf("%d %s: got %v, want %v", c.status, c.text, err, c.want)
		}
	}
}

func TestEnvSurvivesTemplating(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"{", "}", "{{", "}}", "-", " ", `"`, ".Node", "\n", "/*"})).Draw(t, "pieces"), "")
		var expanded strings.Builder
		parsed, err := template.New("").Parse(escapeTemplate(value))
		if err == nil {
			err = parsed.Execute(&expanded, nil)
		}
		if err != nil || expanded.String() != value {
			t.Fatalf("%q became %q (error: %v)", value, expanded.String(), err)
		}
	})
}

func TestMayStop(t *testing.T) {
	// Each letter is a slot's node. A capital one is not running.
	for _, c := range []struct {
		slots             string
		count, stableUpTo int
		want              []orchestrators.ReplicaID
	}{
		{"abab", 3, 12, []orchestrators.ReplicaID{"4"}},
		{"aaab", 2, 12, []orchestrators.ReplicaID{"2", "3"}},
		{"Aaa", 2, 12, []orchestrators.ReplicaID{"1"}},
		{"aaB", 2, 12, []orchestrators.ReplicaID{"2"}},
		{"abab", 3, 2, []orchestrators.ReplicaID{"3", "4"}},
		{"ab", 2, 12, nil},
	} {
		w := orchestrators.Workload{Count: len(c.slots)}
		for i, node := range strings.Split(c.slots, "") {
			replica := orchestrators.Replica{ID: orchestrators.ReplicaID(fmt.Sprint(i + 1)), Slot: i + 1, NodeID: strings.ToLower(node), State: orchestrators.Running}
			if node != replica.NodeID {
				replica.State = orchestrators.Starting
			}
			w.Replicas = append(w.Replicas, replica)
		}
		if got := mayStop(w, c.count, c.stableUpTo); !slices.Equal(got, c.want) {
			t.Errorf("%s to %d: got %q, want %q", c.slots, c.count, got, c.want)
		}
	}
}
