package api

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// EveryFunction, in place of a function's name, lists a namespace. The gateway
// passes that route on untouched, whereas it strips its own list of the fields
// that OpenFaaS does not define.
const EveryFunction = "_all"

// FunctionStatus is the OpenFaaS status, with zero counts kept, and this provider's additions.
type FunctionStatus struct {
	Name                   string            `json:"name"`
	Namespace              string            `json:"namespace"`
	Image                  string            `json:"image"`
	EnvProcess             string            `json:"envProcess,omitempty"`
	EnvVars                map[string]string `json:"envVars,omitempty"`
	Constraints            []string          `json:"constraints,omitempty"`
	Secrets                []string          `json:"secrets,omitempty"`
	Labels                 map[string]string `json:"labels"`
	Annotations            map[string]string `json:"annotations"`
	Limits                 spec.Quantities   `json:"limits,omitzero"`
	Requests               spec.Quantities   `json:"requests,omitzero"`
	ReadOnlyRootFilesystem bool              `json:"readOnlyRootFilesystem,omitempty"`
	CreatedAt              time.Time         `json:"createdAt"`
	InvocationCount        uint64            `json:"invocationCount"`
	Replicas               int               `json:"replicas"`
	AvailableReplicas      int               `json:"availableReplicas"`
	report.Progress

	// Usage answers ?usage=1.
	Usage *report.Usage `json:"usage,omitempty"`
	// ReplicaDetails answers ?replicas=1, History ?history=1, and Events ?events=1.
	ReplicaDetails []report.Replica `json:"replicaDetails,omitzero"`
	History        []Revision       `json:"history,omitzero"`
	Events         []report.Event   `json:"events,omitzero"`
}

func (r *request) newFunctionStatus(f report.Function) FunctionStatus {
	sent := &r.visible(f.Spec).Sent
	labels := orEmpty(maps.Clone(sent.Labels))
	labels[spec.NameLabel] = f.ID.Name
	return FunctionStatus{
		Name:                   f.ID.Name,
		Namespace:              f.ID.Namespace,
		Image:                  sent.Image,
		EnvProcess:             sent.EnvProcess,
		EnvVars:                sent.Env,
		Constraints:            sent.Constraints,
		Secrets:                sent.Secrets,
		Labels:                 labels,
		Annotations:            orEmpty(sent.Annotations),
		Limits:                 sent.Limits,
		Requests:               sent.Requests,
		ReadOnlyRootFilesystem: sent.ReadOnlyRoot,
		CreatedAt:              f.CreatedAt,
		InvocationCount:        f.Invocations,
		Replicas:               f.Replicas,
		AvailableReplicas:      f.AvailableReplicas,
		Progress:               f.Progress,
	}
}

// orEmpty gives clients the {} that they expect in place of null.
func orEmpty(pairs map[string]string) map[string]string {
	if pairs == nil {
		return map[string]string{}
	}
	return pairs
}

func (a *API) listFunctions(ctx context.Context, r *request) error {
	withEvents, err := r.eventQuery()
	if err != nil {
		return err
	}
	namespace, visible, err := r.listedNamespace()
	if err != nil || !visible {
		return r.replyNone(err)
	}
	functions, err := a.config.Control.List(namespace)
	if err != nil {
		return err
	}
	// `faas-cli diff` compares this list with the stack file, and fails on any label that the file lacks.
	labelsAsSent := bytes.HasPrefix(r.UserAgent(), []byte("faas-cli/"))
	list := make([]FunctionStatus, len(functions))
	for i, f := range functions {
		list[i] = r.newFunctionStatus(f)
		// One that was deleted just now has none.
		list[i].Events, _ = a.events(ctx, f.ID, withEvents)
		if labelsAsSent {
			list[i].Labels = orEmpty(f.Spec.Sent.Labels)
		}
	}
	return r.reply(fasthttp.StatusOK, list)
}

func (a *API) readFunction(ctx context.Context, r *request) error {
	withReplicas, err := r.flag("replicas")
	if err != nil {
		return err
	}
	withHistory, err := r.flag("history")
	if err != nil {
		return err
	}
	withUsage, err := r.flag("usage")
	if err != nil {
		return err
	}
	if r.name == EveryFunction {
		if withReplicas || withHistory || withUsage {
			return orchestrators.Invalid("replicas, history and usage are given for one function at a time: name it in place of %s", EveryFunction)
		}
		return a.listFunctions(ctx, r)
	}
	withEvents, err := r.eventQuery()
	if err != nil {
		return err
	}
	id, err := r.functionID(r.name, "")
	if err != nil {
		return err
	}
	f, err := a.config.Control.Status(ctx, id)
	if err != nil {
		return err
	}
	status := r.newFunctionStatus(f)
	if withUsage {
		status.Usage = a.config.Control.Usage(ctx, id)
	}
	if withReplicas {
		replicas, err := a.config.Control.Replicas(ctx, id)
		if err != nil {
			return err
		}
		status.ReplicaDetails = append([]report.Replica{}, replicas...)
	}
	if withHistory {
		revisions, err := a.config.Control.History(ctx, id)
		if err != nil {
			return err
		}
		status.History = newHistory(revisions, r.seesValues())
	}
	if status.Events, err = a.events(ctx, id, withEvents); err != nil {
		return err
	}
	return r.reply(fasthttp.StatusOK, &status)
}
