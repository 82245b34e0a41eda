package profiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Find looks up all that a profile names. What is missing, or cannot be had on this platform, is ErrInvalid.
func Find(ctx context.Context, driver orchestrators.Driver, profile *spec.Profile) (record.Found, error) {
	found, _, err := find(ctx, driver, profile)
	if errors.Is(err, orchestrators.ErrNotFound) || errors.Is(err, orchestrators.ErrInvalid) {
		return found, orchestrators.Invalid("%s: %s", profile, err.Error())
	}
	return found, err
}

// find also returns a warning for each volume that is in doubt.
func find(ctx context.Context, driver orchestrators.Driver, profile *spec.Profile) (found record.Found, doubts []orchestrators.Finding, err error) {
	if err := driver.CheckWorkload(orchestrators.WorkloadSpec{Constraints: profile.Constraints, Grants: profile.Grants}); err != nil {
		return found, nil, err
	}
	for _, name := range profile.Services {
		service, err := driver.FindService(ctx, name)
		if err != nil {
			return found, nil, err
		}
		found.Services = append(found.Services, service)
	}
	for _, name := range profile.Grants.Networks {
		if err := driver.FindNetwork(ctx, name); err != nil {
			return found, nil, err
		}
	}
	for _, volume := range profile.Grants.Volumes {
		at, err := driver.FindVolume(ctx, volume)
		if err != nil {
			return found, nil, err
		}
		if found.Node = cmp.Or(found.Node, at.Node); at.Node != "" && !strings.EqualFold(at.Node, found.Node) {
			return found, nil, orchestrators.Invalid("the volume %s is on %s and another is on %s: a replica runs on one node", volume.Source, at.Node, found.Node)
		}
		found.NodeID = cmp.Or(found.NodeID, at.NodeID)
		if at.Doubt != "" {
			doubts = append(doubts, orchestrators.Warning(profile.String(), "volume "+volume.Source+": "+at.Doubt, at.Fix))
		}
	}
	return found, doubts, CheckNodeAllowed(profile.Constraints, found)
}

// CheckNodeAllowed refuses a constraint that rules out the volumes' node by its name.
func CheckNodeAllowed(constraints []orchestrators.Constraint, found record.Found) error {
	for _, c := range constraints {
		named := strings.EqualFold(c.Value, found.Node)
		if found.Node != "" && c.Field == orchestrators.NodeName && (c.Operator == orchestrators.Equal && !named || c.Operator == orchestrators.NotEqual && named) {
			return orchestrators.Invalid("constraints: %q rules out %s, which has the volume: remove it", c.Text, found.Node)
		}
	}
	return nil
}

// Examine reports whether a function could be deployed with each profile.
func (f *File) Examine(ctx context.Context, driver orchestrators.Driver) []orchestrators.Finding {
	offers, err := f.Read()
	if err != nil {
		return []orchestrators.Finding{orchestrators.Failure("profiles", err.Error(), "correct the file: the provider does not start with it")}
	}
	var findings []orchestrators.Finding
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		profile := new(offers[name].Profile)
		switch found, doubts, err := find(ctx, driver, profile); {
		case err != nil:
			findings = append(findings, orchestrators.Failure(profile.String(), err.Error(), ""))
		case len(doubts) > 0:
			findings = append(findings, doubts...)
		default:
			findings = append(findings, orchestrators.Passed(profile.String(), describe(found)))
		}
	}
	return findings
}

func describe(found record.Found) string {
	parts := []string{"all that it names exists"}
	for _, service := range found.Services {
		parts = append(parts, fmt.Sprintf("%s is at %s", service.Name, service.Addr()))
	}
	if found.Node != "" {
		parts = append(parts, "its functions run on "+found.Node)
	}
	return strings.Join(parts, "; ")
}
