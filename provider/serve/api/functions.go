package api

import (
	"context"

	"github.com/openfaas/faas-provider/types"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

type deployment struct {
	types.FunctionDeployment
	RolloutAction
	Async *AsyncChange `json:"async"`
	// Older clients send these two, most often empty.
	Network      string `json:"network"`
	RegistryAuth string `json:"registryAuth"`
}

func readDeployment(r *request) (deployment, error) {
	d, err := decode[deployment](r)
	switch {
	case err != nil:
	case d.Network != "":
		err = orchestrators.Invalid("network: every function joins the network that the provider is set to use: remove it")
	case d.RegistryAuth != "":
		err = orchestrators.Invalid("registryAuth: logins come from the config.json in the provider's DOCKER_CONFIG: remove it")
	default:
		d.Namespace, err = r.namespace(d.Namespace)
	}
	return d, err
}

func (a *API) deployFunction(ctx context.Context, r *request) error {
	d, err := readDeployment(r)
	if err != nil {
		return err
	}
	if d.Async != nil {
		return orchestrators.Invalid("async: send it with PUT")
	}
	if names := d.given(); len(names) > 0 {
		return orchestrators.Invalid("%s: send it with PUT", names[0])
	}
	id, s, err := spec.Parse(d.FunctionDeployment)
	if id, err = r.permit(id, err); err != nil {
		return err
	}
	err = a.config.WritesBy(r.caller.Name).Deploy(ctx, id, s)
	if statusOf(err) == fasthttp.StatusNotFound {
		// What is missing is something that the request names, not the route.
		return orchestrators.Invalid("%w", err)
	}
	return r.accept(err)
}

func (a *API) updateFunction(ctx context.Context, r *request) error {
	d, err := readDeployment(r)
	if err != nil {
		return err
	}
	if d.Async != nil {
		return a.changeAsync(ctx, r, d)
	}
	if len(d.given()) > 0 {
		return a.changeRollout(ctx, r, d)
	}
	id, s, err := spec.Parse(d.FunctionDeployment)
	if id, err = r.permit(id, err); err != nil {
		return err
	}
	return r.accept(a.config.WritesBy(r.caller.Name).Update(ctx, id, s))
}

func (a *API) deleteFunction(ctx context.Context, r *request) error {
	body, err := decode[types.DeleteFunctionRequest](r)
	if err != nil {
		return err
	}
	id, err := r.functionID(body.FunctionName, body.Namespace)
	if err != nil {
		return err
	}
	return r.accept(a.config.WritesBy(r.caller.Name).Delete(ctx, id))
}

func (a *API) scaleFunction(ctx context.Context, r *request) error {
	// Replicas is a pointer so that a count that was left out does not read as zero.
	body, err := decode[struct {
		ServiceName string `json:"serviceName"`
		Namespace   string `json:"namespace"`
		Replicas    *int   `json:"replicas"`
	}](r)
	if err != nil {
		return err
	}
	if body.Replicas == nil || *body.Replicas < 0 || *body.Replicas > spec.MaxReplicas {
		return orchestrators.Invalid("replicas: give a whole number from 0 to %d", spec.MaxReplicas)
	}
	id, err := r.functionID(r.name, body.Namespace)
	if err != nil {
		return err
	}
	if body.ServiceName != id.Name {
		if _, err := agree("serviceName", r.name, body.ServiceName); err != nil {
			return err
		}
	}
	return r.accept(a.config.WritesBy(r.caller.Name).Scale(ctx, id, *body.Replicas))
}

// functionID names a function that exists, so NAME.NAMESPACE can mean nothing else.
func (r *request) functionID(name, namespaceInBody string) (spec.ID, error) {
	namespace, err := r.namespace(namespaceInBody)
	if err != nil {
		return spec.ID{}, err
	}
	return r.permit(spec.ParseQualifiedID(name, namespace))
}
