// Package nomad runs functions on HashiCorp Nomad: a workload is a job of one
// Docker task, and records and secrets are variables.
package nomad

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Config is what the driver needs beyond the NOMAD_* environment variables.
type Config struct {
	Installation string
	// DefaultSize is the size of a replica whose spec gives none.
	DefaultSize orchestrators.Resources
	// GatewayAddress, if valid, is the host name "gateway" in containers.
	GatewayAddress netip.Addr
	// Relay makes that name the relay on the container's own client instead.
	Relay bool
	// Observe, if not nil, is called once per HTTP request, with an error if
	// Nomad could not be reached or answered 429 or 5xx.
	Observe func(error)
}

// Driver is one installation on one Nomad namespace.
type Driver struct {
	config             Config
	address, namespace string
	// hasIdentity says that the token is a workload identity, not an ACL token.
	hasIdentity bool
	// login is nil where something else writes the provider's registry logins.
	login *loginFile
	clients
}

var _ orchestrators.Driver = (*Driver)(nil)

// New returns a driver for the cluster that NOMAD_* names. It sends no request.
func New(config Config) (*Driver, error) {
	settings := api.DefaultConfig()
	settings.Namespace = cmp.Or(settings.Namespace, api.DefaultNamespace)
	if settings.Namespace == api.AllNamespacesNamespace {
		return nil, orchestrators.Invalid("NOMAD_NAMESPACE is %q: name the one namespace that functions run in", settings.Namespace)
	}
	address, err := parseAddress(settings.Address)
	if err != nil {
		return nil, err
	}
	clients, err := newClients(settings, address, config.Observe)
	if err != nil {
		return nil, err
	}
	return &Driver{
		config:      config,
		address:     address.Redacted(),
		namespace:   settings.Namespace,
		hasIdentity: strings.Count(settings.SecretID, ".") == 2,
		login:       loginFileFromEnv(),
		clients:     clients,
	}, nil
}

// Connect implements [orchestrators.Driver].
func (d *Driver) Connect(ctx context.Context) (orchestrators.Cluster, error) {
	if err := d.checkLeader(ctx); err != nil {
		return orchestrators.Cluster{}, err
	}
	for _, access := range d.readAccess() {
		if err := d.explainAccess(access, access.try(ctx)); err != nil {
			return orchestrators.Cluster{}, err
		}
	}
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return orchestrators.Cluster{}, err
	}
	cluster := orchestrators.Cluster{
		Orchestrator:      "nomad",
		Neighbour:         anyNodeAddress(nodes),
		MaxSecretBytes:    maxSecretBytes,
		MaxMountedBytes:   maxSecretBytes,
		RestartsUnhealthy: true,
		HintsAtOnce:       true,
	}
	if d.login != nil {
		if err := d.refreshLogin(ctx); err != nil {
			cluster.Notices = append(cluster.Notices, "a change to "+loginItem+" may go unnoticed: "+err.Error())
		}
	}
	oversubscribed, err := d.oversubscribed(ctx)
	if !oversubscribed {
		cluster.Notices = append(cluster.Notices, limitIsReserved)
	}
	return cluster, err
}

func (d *Driver) checkLeader(ctx context.Context) error {
	leader, err := get[string](ctx, d.reads, "/v1/status/leader", nil)
	switch {
	case err != nil:
		return classify("reach Nomad at "+d.address, err)
	case leader == "":
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "the Nomad servers behind %s have no leader", d.address)
	}
	return nil
}

// anyNodeAddress returns the address of a node, one that is up if there is any.
func anyNodeAddress(nodes []*api.NodeListStub) netip.Addr {
	var found netip.Addr
	for _, node := range nodes {
		if address, err := netip.ParseAddr(node.Address); err == nil {
			if node.Status == api.NodeStatusReady {
				return address
			}
			found = address
		}
	}
	return found
}
