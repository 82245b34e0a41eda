package nomad

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	relayJob = "faas-caravan-relay"
	// relayKey is in the meta of a job whose replicas reach "gateway" through their client's relay.
	relayKey = "faas_caravan_relay"
	// relayAddress is where a client's relay listens. Nomad fills it in.
	relayAddress = "${attr.driver.docker.bridge_ip}"
)

// gatewayHosts returns the lines that a replica's /etc/hosts gains, as Docker takes them.
func (d *Driver) gatewayHosts() []string {
	address := relayAddress
	if !d.config.Relay {
		if !d.config.GatewayAddress.IsValid() {
			return nil
		}
		address = d.config.GatewayAddress.WithZone("").String()
	}
	return []string{"gateway:" + address, "gateway.openfaas:" + address}
}

// noteGateway says in a job's meta how it reaches "gateway", since a list of jobs shows nothing of their tasks.
func (d *Driver) noteGateway(meta map[string]string) {
	if d.config.Relay {
		meta[relayKey] = "true"
	}
}

// hasOtherGateway reports whether a job was made before the relay was turned on or off.
func (d *Driver) hasOtherGateway(meta map[string]string) bool {
	return (meta[relayKey] != "") != d.config.Relay
}

// examineRelay finds the clients whose functions cannot reach "gateway". It has nothing to say where the relay is off.
func (d *Driver) examineRelay(ctx context.Context, ready []*api.NodeListStub) []orchestrators.Finding {
	const check, fix = "relay", "run deploy/nomad/relay.nomad.hcl, with a node_pool that holds every client that runs functions"
	if !d.config.Relay {
		return nil
	}
	relays, err := get[[]api.AllocationListStub](ctx, d.reads, "/v1/job/"+relayJob+"/allocations", nil)
	if err != nil {
		return []orchestrators.Finding{orchestrators.Warning(check, classify("list the relays", err).Error(), tokenFix)}
	}
	if lacking := withoutRelay(ready, relays); len(lacking) > 0 {
		return []orchestrators.Finding{orchestrators.Warning(check, "functions cannot call http://gateway:8080 from "+strings.Join(lacking, ", "), fix)}
	}
	return []orchestrators.Finding{orchestrators.Passed(check, "every client that is ready has one")}
}

func withoutRelay(nodes []*api.NodeListStub, relays []api.AllocationListStub) (names []string) {
	served := map[string]bool{}
	for _, relay := range relays {
		if task := relay.TaskStates["relay"]; relay.DesiredStatus == api.AllocDesiredStatusRun && task != nil && task.State == "running" {
			served[relay.NodeID] = true
		}
	}
	for _, node := range nodes {
		if !served[node.ID] && node.SchedulingEligibility == api.NodeSchedulingEligible {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return names
}
