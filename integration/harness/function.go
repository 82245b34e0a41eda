package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/openfaas/faas-provider/types"
	sdk "github.com/openfaas/go-sdk"

	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Function is a function as one client sees it.
type Function struct {
	Name string
	// Namespace is never empty, even where Spec's is.
	Namespace string
	// Spec is what Create and Update send.
	Spec   types.FunctionDeployment
	Client *Client
}

// Status is the reply of /system/function/NAME.
type Status struct {
	types.FunctionStatus
	report.Progress
}

// NewFunction describes the test function under a unique name, without deploying
// it. When the test ends it is deleted; if the test failed, its status and the
// providers' log lines about it are printed first.
func (c *Client) NewFunction(t T, options ...Option) *Function {
	spec := types.FunctionDeployment{Service: UniqueName(t), Image: c.cluster.Images.Plain}
	// The default window would make up most of every test's time.
	All(Rollout("observe", "200ms"), All(options...))(&spec)
	f := &Function{Name: spec.Service, Namespace: cmp.Or(spec.Namespace, sdk.DefaultNamespace), Spec: spec, Client: c}
	t.Cleanup(func() { f.cleanUp(t) })
	return f
}

// Deploy is NewFunction and Create. It does not wait for replicas.
func (c *Client) Deploy(t T, options ...Option) *Function {
	t.Helper()
	f := c.NewFunction(t, options...)
	f.Create(t)
	return f
}

// DeployReady is Deploy and WaitSettled.
func (c *Client) DeployReady(t T, options ...Option) *Function {
	t.Helper()
	f := c.Deploy(t, options...)
	f.WaitSettled(t)
	return f
}

// Via returns the same function as another client sees it.
func (f *Function) Via(client *Client) *Function {
	other := *f
	other.Client = client
	return &other
}

// Create sends Spec as a new function.
func (f *Function) Create(t T) {
	t.Helper()
	_, err := f.Client.SDK.Deploy(t.Context(), f.Spec)
	must.OK(t, err)
}

// Update edits Spec and sends it.
func (f *Function) Update(t T, options ...Option) {
	t.Helper()
	All(options...)(&f.Spec)
	_, err := f.Client.SDK.Update(t.Context(), f.Spec)
	must.OK(t, err)
}

// Scale sets the count. The gateway turns anything outside 1 to 5 into one of those.
func (f *Function) Scale(t T, replicas uint64) {
	t.Helper()
	must.OK(t, f.Client.SDK.ScaleFunction(t.Context(), f.Name, f.Spec.Namespace, replicas))
}

// Delete removes the function.
func (f *Function) Delete(t T) {
	t.Helper()
	must.OK(t, f.Client.SDK.DeleteFunction(t.Context(), f.Name, f.Spec.Namespace))
}

// StatusPath is where the function's status is read.
func (f *Function) StatusPath() string {
	return "/system/function/" + f.Name + "?namespace=" + f.Namespace
}

// Status reads the function's status.
func (f *Function) Status(t T) Status {
	t.Helper()
	return Decode[Status](t, f.Client.Get(t, f.StatusPath()))
}

// Listed returns the function's entry in the list, if it has one.
func (f *Function) Listed(t T) (types.FunctionStatus, bool) {
	t.Helper()
	functions, err := f.Client.SDK.GetFunctions(t.Context(), f.Spec.Namespace)
	must.OK(t, err)
	for _, function := range functions {
		if function.Name == f.Name {
			return function, true
		}
	}
	return types.FunctionStatus{}, false
}

// WaitFor returns the first status that meets the condition.
func (f *Function) WaitFor(t T, what string, condition func(Status) bool) Status {
	t.Helper()
	var status Status
	Eventually(t, Patience, f.Name+" "+what, func() error {
		if status = f.Status(t); !condition(status) {
			return fmt.Errorf("%d of %d available, %+v", status.AvailableReplicas, status.Replicas, status.Progress)
		}
		return nil
	})
	return status
}

// WaitAvailable waits until exactly that many replicas are available.
func (f *Function) WaitAvailable(t T, replicas uint64) Status {
	t.Helper()
	return f.WaitFor(t, fmt.Sprintf("to have %d available", replicas), func(s Status) bool { return s.AvailableReplicas == replicas })
}

// WaitSettled waits until the newest revision is rolled out and all its replicas are available.
func (f *Function) WaitSettled(t T) Status {
	t.Helper()
	return f.WaitFor(t, "to settle", func(s Status) bool {
		return s.Rollout.State == report.Complete && s.Rollout.ServingRevision == s.Revision && s.AvailableReplicas == s.Replicas
	})
}

// WaitReplaced is WaitSettled, and then waits until the old replicas have gone.
func (f *Function) WaitReplaced(t T) Status {
	t.Helper()
	status := f.WaitSettled(t)
	f.WaitWorkloads(t, 1)
	f.WaitContainers(t, int(status.Replicas))
	return status
}

// WaitFailed waits until the newest rollout has failed, and checks that its reason holds the text.
func (f *Function) WaitFailed(t T, text string) Status {
	t.Helper()
	status := f.WaitFor(t, "to fail its rollout", func(s Status) bool { return s.Rollout.State == report.Failed })
	if !strings.Contains(status.Rollout.Reason, text) {
		t.Errorf("the rollout failed with %q, want %q in it", status.Rollout.Reason, text)
	}
	return status
}

// WaitAsleep waits until the count is zero and nothing runs.
func (f *Function) WaitAsleep(t T) {
	t.Helper()
	f.WaitFor(t, "to sleep", func(s Status) bool { return s.Replicas == 0 && s.Rollout.State != report.Progressing })
	f.WaitContainers(t, 0)
}

// WaitInFlight waits until exactly that many calls are at a replica.
func (f *Function) WaitInFlight(t T, calls int) {
	t.Helper()
	f.WaitFor(t, fmt.Sprintf("to have %d in flight", calls), func(s Status) bool { return s.InFlight == calls })
}

// WantVersion calls the function, and checks which version answers.
func (f *Function) WantVersion(t T, version string) {
	t.Helper()
	if got := f.Info(t, "/").Version; got != version {
		t.Errorf("version %q of %s answered, want %q", got, f.Name, version)
	}
}

// Path is where a route of the function, such as "/sleep?for=1s", is called.
func (f *Function) Path(route string) string {
	return "/function/" + f.Name + "." + f.Namespace + route
}

// Call sends a GET to a route. testfunction/routes.go lists them.
func (f *Function) Call(t T, route string) Reply {
	t.Helper()
	return f.Client.Get(t, f.Path(route))
}

// Info calls a route that answers with reply.Info, such as "/" or "/stats".
func (f *Function) Info(t T, route string) reply.Info {
	t.Helper()
	return Decode[reply.Info](t, f.Call(t, route))
}

// Outcome is how a call that was started in the background ended.
type Outcome struct {
	Reply Reply
	Err   error
}

// Want ends the test unless the call got a whole reply with the status and each of the texts.
func (o Outcome) Want(t T, status int, texts ...string) Reply {
	t.Helper()
	must.OK(t, o.Err)
	return o.Reply.Want(t, status, texts...)
}

// StartCall sends a POST to a route, and returns without waiting for it.
func (f *Function) StartCall(t T, route string) <-chan Outcome {
	t.Helper()
	request := f.Client.NewRequest(t, http.MethodPost, f.Path(route), nil)
	outcome := make(chan Outcome, 1)
	go func() {
		answer, err := f.Client.Try(request)
		outcome <- Outcome{answer, err}
	}()
	return outcome
}

func (f *Function) cleanUp(t T) {
	ctx, cancel := cleanupContext()
	defer cancel()
	cluster := f.Client.cluster
	send := func(client *Client, method, target, body string) (Reply, error) {
		return client.Try(client.NewRequest(t, method, target, strings.NewReader(body)).WithContext(ctx))
	}
	if t.Failed() {
		status, err := send(f.Client, http.MethodGet, f.StatusPath(), "")
		t.Logf("status of %s: %d %s (error: %v)", f.Name, status.Status, status.Body, err)
	}
	if f.Client.installation != Shipped {
		return // its providers print their whole log, and the installation is purged
	}
	if t.Failed() {
		t.Logf("the provider's log lines about %s:\n%s", f.Name, linesWith(cluster.providerLogs(ctx), f.Name))
	}
	request, _ := json.Marshal(types.DeleteFunctionRequest{FunctionName: f.Name, Namespace: f.Namespace}) // two strings always encode
	answer, err := send(cluster.Gateway, http.MethodDelete, "/system/functions", string(request))
	if err != nil || answer.Status >= http.StatusMultipleChoices && answer.Status != http.StatusNotFound {
		t.Errorf("delete %s after the test: %s (error: %v)", f.Name, answer, err)
	}
}

func linesWith(log, text string) string {
	var kept strings.Builder
	for line := range strings.Lines(log) {
		if strings.Contains(line, text) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
