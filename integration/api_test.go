//go:build integration

package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestHealthAndInfo(t *testing.T) {
	t.Parallel()
	throughBoth(t, func(t *testing.T, client *harness.Client) {
		client.Get(t, "/healthz").Want(t, http.StatusOK)
		namespaces, err := client.SDK.GetNamespaces(t.Context())
		must.OK(t, err)
		if !slices.Contains(namespaces, "openfaas-fn") {
			t.Errorf("namespaces are %q, want openfaas-fn among them", namespaces)
		}
	})
	cluster.Provider(t).Do(t, http.MethodHead, "/healthz", "").Want(t, http.StatusOK)

	info, err := cluster.Gateway.SDK.GetInfo(t.Context())
	must.OK(t, err)
	provider := info.Provider
	if provider.Provider != "faas-caravan" || provider.Orchestration != cluster.Orchestrator || provider.Version.Release == "" || provider.Version.SHA == "" {
		t.Errorf("info is %+v, want faas-caravan on %s with a release and a commit", provider, cluster.Orchestrator)
	}
}

func TestWritesAnswerAsClientsExpectAndShowAtOnce(t *testing.T) {
	t.Parallel()
	throughBoth(t, func(t *testing.T, client *harness.Client) {
		// It never listens, so no write can have waited for a replica.
		fn := client.NewFunction(t, harness.Env("listen_delay", "1h"), harness.Abrupt)
		scalePath := "/system/scale-function/" + fn.Name
		scale := types.ScaleServiceRequest{ServiceName: fn.Name, Replicas: 2}
		remove := types.DeleteFunctionRequest{FunctionName: fn.Name}
		wantUnknown := func() {
			t.Helper()
			client.Get(t, fn.StatusPath()).Want(t, http.StatusNotFound)
			client.DoJSON(t, http.MethodPut, "/system/functions", fn.Spec).Want(t, http.StatusNotFound)
			client.DoJSON(t, http.MethodPost, scalePath, scale).Want(t, http.StatusNotFound)
			client.DoJSON(t, http.MethodDelete, "/system/functions", remove).Want(t, http.StatusNotFound)
			fn.Call(t, "/").Want(t, http.StatusNotFound)
			if _, listed := fn.Listed(t); listed {
				t.Error("an unknown function is listed")
			}
		}
		wantUnknown()

		client.DoJSON(t, http.MethodPost, "/system/functions", fn.Spec).Want(t, http.StatusAccepted)
		if entry, _ := fn.Listed(t); entry.Image != fn.Spec.Image || entry.Replicas != 1 || entry.Namespace != "openfaas-fn" {
			t.Errorf("after the deploy the list has %+v", entry)
		}
		client.DoJSON(t, http.MethodPost, "/system/functions", fn.Spec).Want(t, http.StatusConflict, fn.Name)

		client.DoJSON(t, http.MethodPost, scalePath, scale).Want(t, http.StatusAccepted)
		harness.Version("2")(&fn.Spec)
		client.DoJSON(t, http.MethodPut, "/system/functions", fn.Spec).Want(t, http.StatusAccepted)
		if status := fn.Status(t); status.Replicas != 2 || status.EnvVars["version"] != "2" {
			t.Errorf("after the scale and the update the status has %d replicas and env %v", status.Replicas, status.EnvVars)
		}

		client.DoJSON(t, http.MethodDelete, "/system/functions", remove).Want(t, http.StatusAccepted)
		wantUnknown()
	})
}

func TestEmptyNamespaceIsTheDefault(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t)
	throughBoth(t, func(t *testing.T, client *harness.Client) {
		for _, namespace := range []string{"", "openfaas-fn"} {
			status, err := client.SDK.GetFunction(t.Context(), fn.Name, namespace)
			must.OK(t, err)
			if status.Name != fn.Name || status.Namespace != "openfaas-fn" {
				t.Errorf("namespace %q gave %s.%s", namespace, status.Name, status.Namespace)
			}
		}
		client.Get(t, "/function/"+fn.Name).Want(t, http.StatusOK)
		client.Get(t, "/function/"+fn.Name+".openfaas-fn").Want(t, http.StatusOK)
		client.Get(t, "/function/"+fn.Name+".elsewhere").Want(t, http.StatusNotFound)
	})
}

func TestEverySystemRouteNeedsTheLogin(t *testing.T) {
	t.Parallel()
	provider := cluster.Provider(t)
	routes := []string{
		"GET /system/info", "GET /system/function/any", "POST /system/scale-function/any", "GET /system/logs?name=any",
		"GET /system/functions", "POST /system/functions", "PUT /system/functions", "DELETE /system/functions",
		"GET /system/secrets", "POST /system/secrets", "PUT /system/secrets", "DELETE /system/secrets",
		"GET /system/namespaces", "POST /system/namespace/", "GET /system/namespace/any", "DELETE /system/namespace/any",
		"GET /system/no-such-route",
	}
	logins := map[string]func(*http.Request){
		"no login":       func(r *http.Request) { r.Header.Del("Authorization") },
		"wrong password": func(r *http.Request) { r.SetBasicAuth(harness.User, cluster.Password+"x") },
		"wrong user":     func(r *http.Request) { r.SetBasicAuth("root", cluster.Password) },
	}
	// One wrong login after the other, since a login that is only repeated is not slowed.
	for name, apply := range logins {
		for _, route := range routes {
			method, path, _ := strings.Cut(route, " ")
			request := provider.NewRequest(t, method, path, nil)
			apply(request)
			if answer := provider.Send(t, request); answer.Status != http.StatusUnauthorized {
				t.Errorf("with %s: %s; want 401", name, answer)
			}
		}
	}
}

func TestBadInputNamesTheFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	client := cluster.Gateway
	existing := client.Deploy(t)
	badSpecs := map[string]harness.Option{
		"image":                  harness.Image(cluster.Images.Plain + " latest"),
		"envVars":                harness.Env("A=B", "c"),
		"com.openfaas.scale.min": harness.Label("com.openfaas.scale.min", "abc"),
		"periodSeconds":          harness.Annotation("com.openfaas.ready.http.periodSeconds", "soon"),
		"constraint":             harness.Constraints("nonsense"),
		"limits.memory":          func(d *types.FunctionDeployment) { d.Limits = &types.FunctionResources{Memory: "plenty"} },
	}
	for field, spoil := range badSpecs {
		fresh := client.NewFunction(t, spoil)
		client.DoJSON(t, http.MethodPost, "/system/functions", fresh.Spec).Want(t, http.StatusBadRequest, field)
		client.Get(t, fresh.StatusPath()).Want(t, http.StatusNotFound)

		edited := existing.Spec
		spoil(&edited)
		client.DoJSON(t, http.MethodPut, "/system/functions", edited).Want(t, http.StatusBadRequest, field)
	}
	for _, name := range []string{"", "My_Function", "a.b", strings.Repeat("a", 64)} {
		spec := types.FunctionDeployment{Service: name, Image: cluster.Images.Plain}
		client.DoJSON(t, http.MethodPost, "/system/functions", spec).Want(t, http.StatusBadRequest, "name")
	}
	for _, body := range []string{"", "{", "[]", `{"service": 7}`} {
		client.Do(t, http.MethodPost, "/system/functions", body).Want(t, http.StatusBadRequest)
	}
	for _, body := range []string{`{"replicas": -1}`, `{"replicas": "two"}`, `{}`} {
		cluster.Provider(t).Do(t, http.MethodPost, "/system/scale-function/"+existing.Name, body).Want(t, http.StatusBadRequest, "replicas")
	}

	if status := existing.Status(t); status.Revision != 1 || status.Replicas != 1 {
		t.Errorf("refused requests left revision %d with %d replicas, want 1 and 1", status.Revision, status.Replicas)
	}
}

func TestListHasTheNameLabelExceptForFaasCLI(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.Deploy(t, harness.Abrupt)
	for agent, want := range map[string]string{"curl/8.0": fn.Name, "faas-cli/0.18.0": ""} {
		request := cluster.Gateway.NewRequest(t, http.MethodGet, "/system/functions", nil)
		request.Header.Set("User-Agent", agent)
		list := harness.Decode[[]types.FunctionStatus](t, cluster.Gateway.Send(t, request))
		i := slices.IndexFunc(list, func(f types.FunctionStatus) bool { return f.Name == fn.Name })
		if i < 0 {
			t.Fatalf("%s is not listed", fn.Name)
		}
		if got := (*list[i].Labels)["faas_function"]; got != want {
			t.Errorf("%s is given faas_function=%q, want %q", agent, got, want)
		}
	}
}
