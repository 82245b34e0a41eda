package swarm

import (
	"regexp"
	"strings"

	"github.com/docker/docker/api/types/filters"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	labelPrefix       = "com.openfaas.caravan."
	installationLabel = labelPrefix + "installation"
	ownerLabel        = labelPrefix + "owner"
	workloadLabel     = labelPrefix + "workload"
	portLabel         = labelPrefix + "port"
	childPortLabel    = labelPrefix + "child-port"
	dataLabel         = labelPrefix + "data"
	tombstoneLabel    = labelPrefix + "sealed"
)

func (d *Driver) owns(labels map[string]string) bool {
	return labels[installationLabel] == d.config.Installation
}

// installationLabels returns the labels that every object of the installation has.
func (d *Driver) installationLabels() map[string]string {
	return map[string]string{installationLabel: d.config.Installation}
}

// storePrefix starts the names of configs and secrets.
func (d *Driver) storePrefix() string { return d.config.Installation + "." }

// servicePrefix starts the names of services, and so those of their tasks.
func (d *Driver) servicePrefix() string { return d.config.Installation + "-" }

// nameFilter selects the installation's objects by the start of their names, which Swarm has an index for.
func (d *Driver) nameFilter(prefixes ...string) filters.Args {
	args := filters.NewArgs(filters.Arg("label", installationLabel+"="+d.config.Installation))
	for _, prefix := range prefixes {
		args.Add("name", prefix)
	}
	return args
}

var workloadIDPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*-[a-zA-Z0-9]{6}$`)

func (d *Driver) workloadID(serviceName string) (orchestrators.WorkloadID, bool) {
	id, named := strings.CutPrefix(serviceName, d.servicePrefix())
	return orchestrators.WorkloadID(id), named && workloadIDPattern.MatchString(id)
}
