package nomad

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

const (
	oldestMajor, oldestMinor = 1, 6
	// wantedImageDelay keeps the image of a function that is idle overnight.
	wantedImageDelay = 12 * time.Hour
	// wantedKillTimeout is the shipped provider's kill_timeout: a held call, then write_timeout.
	wantedKillTimeout = 6*time.Minute + 30*time.Second

	imageCheck = "image clean-up"
	imageFix   = `on each client, set plugin "docker" { config { gc { image_delay = "24h" } } }`
	killCheck  = "max_kill_timeout"
	killFix    = `on each client, set client { max_kill_timeout = "7m" }, or more if a function's write_timeout is longer`
)

// Examine implements [orchestrators.Driver].
func (d *Driver) Examine(ctx context.Context) []orchestrators.Finding {
	if err := d.checkLeader(ctx); err != nil {
		return []orchestrators.Finding{orchestrators.Failure("connection", err.Error(), "check NOMAD_ADDR and the TLS settings, and that most servers are up: nomad server members")}
	}
	findings := []orchestrators.Finding{orchestrators.Passed("connection", "Nomad answers at "+d.address+" and has a leader"), d.examineAccess(ctx)}
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return append(findings, orchestrators.Failure("clients", err.Error(), "join a client that has Docker, and give the token node:read"))
	}
	nodes = slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return node.Status != api.NodeStatusReady })
	findings = append(findings, examineDocker(nodes))
	findings = append(findings, d.examineRelay(ctx, nodes)...)
	if len(nodes) > 0 {
		findings = append(findings, examineVersions(nodes))
	}
	return append(append(findings, d.examineOversubscription(ctx), d.examineUsage(ctx)), d.examineClientSettings(ctx)...)
}

func (d *Driver) examineAccess(ctx context.Context) orchestrators.Finding {
	const check = "ACL capabilities"
	var missing []string
	for _, access := range slices.Concat(d.readAccess(), d.writeAccess()) {
		switch err := access.try(ctx); {
		case tokenRefused(err):
			missing = append(missing, access.capability)
		case err != nil:
			return orchestrators.Failure(check, d.explainAccess(access, err).Error(), "check NOMAD_NAMESPACE and the servers' logs")
		}
	}
	if len(missing) > 0 {
		return orchestrators.Failure(check, "the token is refused "+strings.Join(missing, "; "), tokenFix)
	}
	// Only a running allocation's node can say whether its files may be read.
	running, _ := d.listAllocations(ctx, nil, api.AllocClientStatusComplete, api.AllocClientStatusFailed, api.AllocClientStatusPending)
	if len(running) > 0 {
		if _, err := (allocationFiles{d.logs, running[0].ID}).list(ctx); err != nil {
			return orchestrators.Warning(check, err.Error(), "logs need read-fs: "+tokenFix)
		}
	}
	return orchestrators.Passed(check, fmt.Sprintf("the token may manage jobs and variables in namespace %q", d.namespace))
}

func examineDocker(nodes []*api.NodeListStub) orchestrators.Finding {
	const check, fix = "Docker driver", "start Docker on each client, and see what Nomad says of it: nomad node status -verbose NODE"
	var problems []string
	for _, node := range nodes {
		switch docker := node.Drivers["docker"]; {
		case docker == nil || !docker.Detected:
			problems = append(problems, node.Name+" has no Docker")
		case !docker.Healthy:
			problems = append(problems, node.Name+": "+lines.Join(docker.HealthDescription))
		case node.SchedulingEligibility != api.NodeSchedulingEligible:
			problems = append(problems, node.Name+" is ineligible")
		}
	}
	switch len(problems) {
	case len(nodes):
		return orchestrators.Failure(check, strings.Join(append([]string{"no client that is up can run a function"}, problems...), "; "), fix)
	case 0:
		return orchestrators.Passed(check, fmt.Sprintf("healthy on every client that is up (%d)", len(nodes)))
	}
	return orchestrators.Warning(check, strings.Join(problems, "; "), fix)
}

func examineVersions(nodes []*api.NodeListStub) orchestrators.Finding {
	var versions []string
	for _, node := range nodes {
		var major, minor int
		_, err := fmt.Sscanf(node.Version, "%d.%d", &major, &minor)
		if err == nil && cmp.Or(cmp.Compare(major, oldestMajor), cmp.Compare(minor, oldestMinor)) < 0 {
			return orchestrators.Failure("versions", node.Name+" runs Nomad "+node.Version, fmt.Sprintf("upgrade to Nomad %d.%d or later", oldestMajor, oldestMinor))
		}
		versions = append(versions, node.Version)
	}
	slices.Sort(versions)
	return orchestrators.Passed("versions", "the clients run Nomad "+strings.Join(slices.Compact(versions), ", "))
}

func (d *Driver) examineOversubscription(ctx context.Context) orchestrators.Finding {
	const check = "memory oversubscription"
	switch on, err := d.oversubscribed(ctx); {
	case err != nil:
		return orchestrators.Warning(check, err.Error(), "try again")
	case on:
		return orchestrators.Passed(check, "on: a function reserves its memory request, and may grow to its limit")
	}
	return orchestrators.Warning(check, limitIsReserved, "to reserve only requests, give the token operator:read and run: nomad operator scheduler set-config -memory-oversubscription=true")
}

// agentSettings is the part of an agent's configuration that bears on functions.
type agentSettings struct {
	Client struct {
		Enabled        bool
		MaxKillTimeout string
	}
	Plugins []struct {
		Name   string
		Config struct {
			GC []struct {
				Image      *bool
				ImageDelay string `json:"image_delay"`
			}
		}
	}
}

// examineClientSettings reads the one agent at NOMAD_ADDR: no other's configuration is in the API.
func (d *Driver) examineClientSettings(ctx context.Context) []orchestrators.Finding {
	agent, err := get[struct{ Config agentSettings }](ctx, d.reads, "/v1/agent/self", nil)
	if err != nil || !agent.Config.Client.Enabled {
		const unchecked = "not checked, which needs NOMAD_ADDR to name a client and the token to have agent:read; by default "
		return []orchestrators.Finding{
			orchestrators.Warning(imageCheck, unchecked+"an image is deleted after 3m unused, so a later wake waits for a pull", imageFix),
			orchestrators.Warning(killCheck, unchecked+"a stopping function is killed after 30s, whatever its write_timeout", killFix),
		}
	}
	return []orchestrators.Finding{agent.Config.examineImageDelay(), agent.Config.examineKillTimeout()}
}

func (s agentSettings) examineImageDelay() orchestrators.Finding {
	delay := "3m"
	for _, plugin := range s.Plugins {
		if plugin.Name != "docker" {
			continue
		}
		for _, gc := range plugin.Config.GC {
			if gc.Image != nil && !*gc.Image {
				return orchestrators.Passed(imageCheck, "this client keeps unused images")
			}
			delay = cmp.Or(gc.ImageDelay, delay)
		}
	}
	detail := "this client deletes an image after " + delay + " unused"
	if parsed, _ := time.ParseDuration(delay); parsed < wantedImageDelay {
		return orchestrators.Warning(imageCheck, detail+", so a later wake waits for a pull", imageFix)
	}
	return orchestrators.Passed(imageCheck, detail)
}

func (s agentSettings) examineKillTimeout() orchestrators.Finding {
	detail := "this client kills a stopping function after at most " + s.Client.MaxKillTimeout
	if parsed, _ := time.ParseDuration(s.Client.MaxKillTimeout); parsed < wantedKillTimeout {
		return orchestrators.Warning(killCheck, detail, killFix)
	}
	return orchestrators.Passed(killCheck, detail)
}
