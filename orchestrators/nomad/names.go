package nomad

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// installationKey is the key, in a job's meta and in its copy of secrets, of the installation's name.
	installationKey = "faas_caravan_installation"
	taskName        = "function"
	// maxNamedOwners keeps a filter quick. Past it, owners are picked out here.
	maxNamedOwners = 32
)

func (d *Driver) jobPrefix() string { return d.config.Installation + "-" }

func (d *Driver) jobID(id orchestrators.WorkloadID) string { return d.jobPrefix() + string(id) }

// workloadID undoes jobID. A name alone does not prove that a job is ours.
func (d *Driver) workloadID(jobID string) (orchestrators.WorkloadID, bool) {
	rest, found := strings.CutPrefix(jobID, d.jobPrefix())
	id := orchestrators.WorkloadID(rest)
	return id, found && id.Owner() != ""
}

// groupName marks allocations and services, which come without their job's meta.
func (d *Driver) groupName() string { return "faas-caravan-" + d.config.Installation }

func (d *Driver) isOurs(meta map[string]string) bool {
	return meta[installationKey] == d.config.Installation
}

func (d *Driver) variablePrefix() string { return "faas-caravan/" + d.config.Installation + "/" }

// ownedBy returns a filter for the job IDs in field that belong to the owners,
// or to any owner if there are none or too many to name.
func (d *Driver) ownedBy(field string, owners []orchestrators.Owner) string {
	pattern := "^" + regexp.QuoteMeta(d.jobPrefix())
	if len(owners) > 0 && len(owners) <= maxNamedOwners {
		names := make([]string, len(owners))
		for i, owner := range owners {
			names[i] = regexp.QuoteMeta(string(owner))
		}
		pattern += "(" + strings.Join(names, "|") + ")-[^-]+$"
	}
	return field + " matches " + strconv.Quote(pattern)
}
