package nomad

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	tokenFix = "set NOMAD_TOKEN to a token with the policy in deploy/nomad/policy.hcl"
	// dryRunName is one that no workload or record can have.
	dryRunName = "dry_run"
	// unreachableIndex makes a write conditional on what cannot hold.
	unreachableIndex = 1 << 62
)

// access is something that the token must allow, with a harmless request that needs it.
type access struct {
	capability string
	try        func(ctx context.Context) error
}

// readAccess is what Connect insists on. Variables are tried by reading one,
// since a list that the token may not see looks like an empty one.
func (d *Driver) readAccess() []access {
	read := func(path string) func(context.Context) error {
		return func(ctx context.Context) error {
			body, err := d.reads.Raw().Response(path, (&api.QueryOptions{PerPage: 1}).WithContext(ctx))
			if err == nil {
				return body.Close()
			}
			if answerContains(err, api.ErrVariablePathNotFound.Error()) {
				return nil
			}
			return err
		}
	}
	inNamespace := fmt.Sprintf(" in namespace %q", d.namespace)
	return []access{
		{"any capability" + inNamespace, read("/v1/namespace/" + url.PathEscape(d.namespace))},
		{"list-jobs" + inNamespace, read("/v1/jobs")},
		{"read-job" + inNamespace, read("/v1/allocations")},
		{"node:read", read("/v1/nodes")},
		{"read on the variables " + d.variablePrefix() + "*", read("/v1/var/" + d.recordPath(orchestrators.MembersRecord))},
		{"read on the variables " + jobVariables + d.jobPrefix() + "*", read("/v1/var/" + jobVariables + d.jobPrefix() + dryRunName)},
		{"the event stream, which older servers open to ACL tokens only", read(eventStream)},
	}
}

// writeAccess is tried with writes on a condition that cannot hold.
func (d *Driver) writeAccess() []access {
	group := api.NewTaskGroup(d.groupName(), 0).AddTask(api.NewTask(taskName, "docker"))
	all := []access{{fmt.Sprintf("submit-job in namespace %q", d.namespace), func(ctx context.Context) error { return d.tryRegister(ctx, group) }}}
	for _, prefix := range []string{d.variablePrefix(), jobVariables + d.jobPrefix()} {
		all = append(all, access{"write and destroy on the variables " + prefix + "*", func(ctx context.Context) error {
			variable := dataVariable(prefix+dryRunName, nil)
			variable.ModifyIndex = unreachableIndex
			_, _, err := d.writes.Variables().CheckedUpdate(variable, writeOptions(ctx))
			if errors.As(err, new(api.ErrCASConflict)) {
				_, err = d.writes.Variables().CheckedDelete(variable.Path, unreachableIndex, writeOptions(ctx))
			}
			if errors.As(err, new(api.ErrCASConflict)) {
				return nil
			}
			return err
		}})
	}
	return all
}

// explainAccess classifies the outcome of trying an access.
func (d *Driver) explainAccess(a access, err error) error {
	switch {
	case tokenRefused(err) && d.hasIdentity:
		// A server that is catching up does not know the allocation behind an identity yet.
		return orchestrators.Errorf(orchestrators.ErrUnavailable,
			"the job's workload identity is refused %s: if that lasts, bind the policy in deploy/nomad/policy.hcl to the job, or %s", a.capability, tokenFix)
	case tokenRefused(err):
		return orchestrators.Invalid("the Nomad token is refused %s: %s", a.capability, tokenFix)
	case answerContains(err, "Namespace not found"):
		return orchestrators.Invalid("there is no Nomad namespace %q: correct NOMAD_NAMESPACE, or run: nomad namespace apply %[1]s", d.namespace)
	default:
		return classify("check for "+a.capability, err)
	}
}
