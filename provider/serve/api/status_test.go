package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/openfaas/faas-provider/types"
	sdk "github.com/openfaas/go-sdk"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func (s served) sdk() *sdk.Client {
	return sdk.NewClient(must.Value(url.Parse(s.url)), &sdk.BasicAuth{Username: user, Password: password}, http.DefaultClient)
}

func fullDeployment() types.FunctionDeployment {
	const awkward = "{{.Name}} ${HOME} \"<a>\"\n"
	return types.FunctionDeployment{
		Service: "a", Namespace: "prod", Image: "r.test/a:1", EnvProcess: "cat", ReadOnlyRootFilesystem: true,
		EnvVars: map[string]string{"x": awkward, "write_timeout": "1m"}, Secrets: []string{"b", "a"}, Constraints: []string{"disk = ssd"},
		Labels: &map[string]string{"x": awkward, "com.openfaas.scale.max": "5"}, Annotations: &map[string]string{"topic": awkward},
		Limits: &types.FunctionResources{Memory: "10 m", CPU: "0.5"}, Requests: &types.FunctionResources{Memory: "5MiB"},
	}
}

func TestTheOfficialClientReadsBackWhatItSent(t *testing.T) {
	client, d := serve(t).sdk(), fullDeployment()
	same(t, must.Value(client.GetFunctions(t.Context(), "prod")), []types.FunctionStatus{})
	must.Value(client.Deploy(t.Context(), d))
	want := types.FunctionStatus{
		Name: "a", Namespace: "prod", Image: d.Image, EnvProcess: d.EnvProcess, ReadOnlyRootFilesystem: true, EnvVars: d.EnvVars, Secrets: d.Secrets,
		Constraints: d.Constraints, Labels: d.Labels, Annotations: d.Annotations, Limits: d.Limits, Requests: d.Requests,
		Replicas: 2, AvailableReplicas: 1, InvocationCount: 7,
	}
	want.Labels = new(maps.Clone(*d.Labels))
	(*want.Labels)["faas_function"] = "a"
	same(t, must.Value(client.GetFunction(t.Context(), "a", "prod")), want)
	same(t, must.Value(client.GetFunctions(t.Context(), "prod")), []types.FunctionStatus{want})
}

func TestTheOfficialClientIsAcceptedOnEveryRoute(t *testing.T) {
	s := serve(t, func(c *Config) { c.Standalone = true })
	ctx, client := t.Context(), s.sdk()
	secret, namespace := types.Secret{Name: "a", Value: "b"}, types.FunctionNamespace{Name: "prod"}
	must.Value(client.Update(ctx, fullDeployment()))
	must.Value(client.CreateSecret(ctx, secret))
	must.Value(client.UpdateSecret(ctx, secret))
	must.Value(client.CreateNamespace(ctx, namespace))
	must.Value(client.UpdateNamespace(ctx, namespace))
	same(t, []error{
		client.ScaleFunction(ctx, "a", "", 0), client.DeleteFunction(ctx, "a", ""), client.DeleteSecret(ctx, "a", ""), client.DeleteNamespace(ctx, "prod"),
	}, make([]error, 4))

	same(t, must.Value(client.GetSecrets(ctx, "")), []types.Secret{{Name: "tls.key", Namespace: "openfaas-fn"}})
	same(t, must.Value(client.GetNamespaces(ctx)), []string{"openfaas-fn"})
	same(t, must.Value(client.GetNamespace(ctx, "prod")), types.FunctionNamespace{Name: "prod", Labels: map[string]string{"team": "a"}})
	same(t, (<-must.Value(client.GetLogs(ctx, "a", "", false, 1, nil))).Instance, "r1")
	same(t, must.Value(client.GetInfo(ctx)).Provider, sdk.Provider{Provider: "faas-caravan", Orchestration: "swarm", Version: types.VersionInfo{Release: "1.2.3", SHA: "abc"}})
}

func TestInfoBehindAGatewayIsFlat(t *testing.T) {
	same(t, serve(t).do("GET /system/info"), `200 {"provider":"faas-caravan","version":{"sha":"abc","release":"1.2.3"},"orchestration":"swarm"}`)
}

func TestStatusGivesExtrasOnlyWhenAsked(t *testing.T) {
	s := serve(t)
	s.do(`POST /system/functions {"service":"a","image":"r.test/a"}`)
	plain := s.do("GET /system/function/a?namespace=&usage=false")
	if !answers(plain, `200 "annotations":{}`) || strings.Contains(plain, "replicaDetails") || strings.Contains(plain, "history") {
		t.Error(plain)
	}
	for request, want := range map[string]string{
		"GET /system/function/a?replicas=1":          `200 "replicaDetails":[{"id":"r1"`,
		"GET /system/function/a.openfaas-fn?history": `200 "history":[]`,
		"GET /system/function/_all":                  `200 [{"name":"a"`,
		"GET /system/functions":                      `200 "labels":{"faas_function":"a"}`,
	} {
		if got := s.do(request); !answers(got, want) {
			t.Errorf("%s answered %s, want %s", request, got, want)
		}
	}
}

func TestHistorySaysWhatChanged(t *testing.T) {
	var revisions []report.Revision
	for _, r := range []struct{ sent, digest string }{
		{`{"image":"a:1","env":{"gone":"1","kept":"1","mode":"a"}}`, "1"},
		{`{"image":"a:2","env":{"kept":"1","mode":"b c\n","new":""},"limits":{"memory":"1Gi"},"readOnlyRoot":true}`, "2"},
		{`{"image":"a:2","env":{"kept":"1","mode":"b c\n","new":""},"limits":{"memory":"1Gi"},"readOnlyRoot":true}`, "3"},
		{`{"image":"a:2","env":{"kept":"1","mode":"b c\n","new":""},"limits":{"memory":"1Gi"},"readOnlyRoot":true}`, "3"},
	} {
		s := &spec.Spec{}
		if err := json.Unmarshal([]byte(r.sent), &s.Sent); err != nil {
			t.Fatal(err)
		}
		revisions = append(revisions, report.Revision{Spec: s, Image: spec.Image{Reference: "a@sha256:" + strings.Repeat(r.digest, 64), Pinned: true}})
	}
	var got [][]string
	for _, r := range newHistory(revisions, true) {
		got = append(got, r.Changes)
	}
	same(t, got, [][]string{
		nil,
		{"image: a:1 -> a:2", "env gone: 1 -> (none)", `env mode: a -> "b c\n"`, `env new: (none) -> ""`, "limits.memory: (none) -> 1Gi", "readOnlyRootFilesystem: false -> true"},
		{"image digest: sha256:222222222222 -> sha256:333333333333"},
		{"same spec, deployed again"},
	})
}

func TestReferenceListsEveryRouteAndStatusField(t *testing.T) {
	page := string(must.Value(os.ReadFile("../../../docs/reference.md")))
	var terms []string
	for key := range newAPI(&control{}).routes {
		terms = append(terms, "`"+key)
	}
	for _, shape := range []reflect.Type{reflect.TypeFor[FunctionStatus](), reflect.TypeFor[report.Rollout](), reflect.TypeFor[report.Replica](), reflect.TypeFor[Revision](),
		reflect.TypeFor[report.Stage](), reflect.TypeFor[report.RevisionCalls]()} {
		for _, field := range reflect.VisibleFields(shape) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				terms = append(terms, name+"`")
			}
		}
	}
	for _, term := range terms {
		if !strings.Contains(page, term) {
			t.Errorf("docs/reference.md does not list %s", term)
		}
	}
}

func BenchmarkReads(b *testing.B) {
	fake := &control{}
	for i := range 1000 {
		d := fullDeployment()
		d.Service = fmt.Sprint("fn", i)
		id, s, err := spec.Parse(d)
		if err != nil {
			b.Fatal(err)
		}
		fake.functions = append(fake.functions, report.Function{ID: id, Spec: s})
	}
	a := newAPI(fake)
	for name, target := range map[string]string{"status": "/system/function/fn0?namespace=prod&usage=false", "list of 1000": "/system/functions?namespace=prod"} {
		b.Run(name, func(b *testing.B) {
			var c fasthttp.RequestCtx
			login := http.Request{Header: http.Header{}}
			login.SetBasicAuth(user, password)
			c.Request.Header.Set("Authorization", login.Header.Get("Authorization"))
			for b.Loop() {
				if inMemory(a, &c, http.MethodGet, target, nil); c.Response.StatusCode() != http.StatusOK {
					b.Fatal(c.Response.String())
				}
			}
		})
	}
}
