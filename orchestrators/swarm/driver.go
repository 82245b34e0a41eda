// Package swarm runs workloads as Docker Swarm services, and keeps records in
// the labels of Swarm configs.
package swarm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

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
	sealedLabel       = labelPrefix + "sealed"
)

const (
	oldestAPI        = "1.41" // Docker 20.10
	startIntervalAPI = "1.44" // Docker 25
	idleConnections  = 32

	slowWakeNotice = "before Docker 25, a function whose image has a HEALTHCHECK wakes only after one whole interval of it"
	createOverlay  = "docker network create --driver overlay --attachable --subnet 10.62.0.0/16 --label openfaas=true"
)

// Config is the driver's settings. The engine's address and TLS files come from DOCKER_*.
type Config struct {
	Installation string
	// Network names the functions' overlay. Empty means the one labelled openfaas=true.
	Network string
	// Observe, if not nil, is called once per request to the engine, with an
	// error if there was no answer or its status was 5xx or 429.
	Observe func(error)
}

// Driver is an orchestrators.Driver for one installation on one Swarm.
type Driver struct {
	config Config
	engine *client.Client
	// cluster holds what Connect learnt.
	cluster atomic.Pointer[clusterFacts]
}

type clusterFacts struct{ networkID, api string }

var _ orchestrators.Driver = (*Driver)(nil)

// New returns a driver. It sends nothing to the engine.
func New(config Config) (*Driver, error) {
	engine, err := client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation(), withTransport(config.Observe))
	if err != nil {
		return nil, invalid("check DOCKER_HOST and DOCKER_CERT_PATH: %w", err)
	}
	if host := engine.DaemonHost(); !strings.HasPrefix(host, "unix://") && !strings.HasPrefix(host, "tcp://") {
		return nil, invalid("DOCKER_HOST is %s: use a unix:// or tcp:// address", host)
	}
	d := &Driver{config: config, engine: engine}
	d.cluster.Store(&clusterFacts{api: oldestAPI})
	return d, nil
}

// withTransport keeps enough connections open for requests made side by side, and observes them.
func withTransport(observe func(error)) client.Opt {
	return func(engine *client.Client) error {
		httpClient := engine.HTTPClient()
		transport := httpClient.Transport.(*http.Transport)
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
		if observe == nil {
			return nil
		}
		httpClient.Transport = observed{next: transport, observe: observe}
		// The SDK cannot see the TLS settings of a wrapped transport.
		scheme := "http"
		if transport.TLSClientConfig != nil {
			scheme = "https"
		}
		return errors.Join(client.WithScheme(scheme)(engine), client.WithHTTPClient(httpClient)(engine))
	}
}

type observed struct {
	next    http.RoundTripper
	observe func(error)
}

func (o observed) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(request)
	switch {
	case errors.Is(request.Context().Err(), context.Canceled):
		o.observe(nil) // The caller left, which says nothing about the engine.
	case err == nil && (response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests):
		o.observe(errors.New(response.Status))
	default:
		o.observe(err)
	}
	return response, err
}

// Connect implements orchestrators.Driver.
func (d *Driver) Connect(ctx context.Context) (orchestrators.Cluster, error) {
	info, err := d.engine.Info(ctx)
	if err != nil {
		return orchestrators.Cluster{}, d.unreachable(err)
	}
	api := d.engine.ClientVersion()
	if err := checkVersion(info, api); err != nil {
		return orchestrators.Cluster{}, err
	}
	if err := checkManager(info); err != nil {
		return orchestrators.Cluster{}, err
	}
	overlay, err := d.findOverlay(ctx)
	if err != nil {
		return orchestrators.Cluster{}, err
	}
	d.cluster.Store(&clusterFacts{networkID: overlay.id, api: api})

	cluster := orchestrators.Cluster{
		Orchestrator:    "swarm",
		Neighbour:       overlay.subnets[0].Addr().Next(),
		MaxSecretBytes:  maxSecretBytes,
		MaxMountedBytes: maxMountedBytes,
	}
	if versions.LessThan(api, startIntervalAPI) {
		cluster.Notices = append(cluster.Notices, fmt.Sprintf("the Docker API is %s: %s", api, slowWakeNotice))
	}
	return cluster, nil
}

func checkVersion(info system.Info, api string) error {
	if versions.LessThan(api, oldestAPI) {
		return mistake(fmt.Sprintf("Docker %s with API %s is too old", info.ServerVersion, api),
			"upgrade to Docker 20.10 or later, and leave DOCKER_API_VERSION unset")
	}
	return nil
}

func checkManager(info system.Info) error {
	state := info.Swarm
	listedAsManager := slices.ContainsFunc(state.RemoteManagers, func(p swarm.Peer) bool { return p.NodeID == state.NodeID })
	switch {
	case state.LocalNodeState == swarm.LocalNodeStateInactive:
		return mistake(fmt.Sprintf("the Docker engine %s is not in a Swarm", info.Name),
			"run `docker swarm init` there, or set DOCKER_HOST to a Swarm manager")
	case state.LocalNodeState == swarm.LocalNodeStateLocked:
		return outage(fmt.Sprintf("the Swarm manager %s is locked", info.Name), "run `docker swarm unlock` there")
	case state.LocalNodeState == swarm.LocalNodeStateActive && !state.ControlAvailable && !listedAsManager:
		return mistake(fmt.Sprintf("the Docker engine %s is a Swarm worker", info.Name),
			"run on a manager (constraint node.role == manager), or set DOCKER_HOST to one")
	case !state.ControlAvailable || state.Error != "":
		return outage(fmt.Sprintf("the Swarm manager %s is not ready (%s)", info.Name, oneLine(string(state.LocalNodeState)+" "+state.Error)),
			"bring more than half of the managers up")
	}
	return nil
}

// overlay is the functions' network. It has at least one IPv4 subnet.
type overlay struct {
	id, name string
	subnets  []netip.Prefix
}

func (d *Driver) findOverlay(ctx context.Context) (overlay, error) {
	networks, err := d.engine.NetworkList(ctx, network.ListOptions{})
	if err != nil {
		return overlay{}, classify(err)
	}
	// Without a leader the engine silently lists only its local networks.
	if _, err := d.engine.SwarmInspect(ctx); err != nil {
		return overlay{}, classify(err)
	}
	return chooseOverlay(networks, d.config.Network)
}

func chooseOverlay(networks []network.Summary, wanted string) (overlay, error) {
	var matches []network.Summary
	var names []string
	for _, n := range networks {
		if wanted == n.Name || wanted == n.ID || wanted == "" && n.Labels["openfaas"] == "true" {
			matches, names = append(matches, n), append(names, n.Name)
		}
	}
	switch {
	case len(matches) == 0 && wanted == "":
		return overlay{}, mistake("no network is labelled openfaas=true",
			"name an overlay in the setting network, or run `"+createOverlay+" openfaas`")
	case len(matches) == 0:
		return overlay{}, mistake(fmt.Sprintf("the network %q does not exist", wanted),
			"correct the setting network, or run `"+createOverlay+" "+wanted+"`")
	case len(matches) > 1:
		slices.Sort(names)
		return overlay{}, mistake("several networks could be the functions' ("+strings.Join(names, ", ")+")",
			"put the name or ID of one in the setting network")
	}
	match := matches[0]
	if match.Driver != "overlay" || match.Ingress {
		return overlay{}, mistake(fmt.Sprintf("the network %q is not an overlay that services can join", match.Name),
			"use one made by `"+createOverlay+" NAME`")
	}
	found := overlay{id: match.ID, name: match.Name}
	for _, pool := range match.IPAM.Config {
		if subnet, err := netip.ParsePrefix(pool.Subnet); err == nil && subnet.Addr().Is4() {
			found.subnets = append(found.subnets, subnet.Masked())
		}
	}
	if len(found.subnets) == 0 {
		return overlay{}, outage(fmt.Sprintf("the network %q has no IPv4 subnet yet", match.Name), "if this lasts, create it again with --subnet")
	}
	return found, nil
}

func (d *Driver) owns(labels map[string]string) bool {
	return labels[installationLabel] == d.config.Installation
}

// mark returns the labels that every object of the installation has.
func (d *Driver) mark() map[string]string {
	return map[string]string{installationLabel: d.config.Installation}
}

// storePrefix starts the names of configs and secrets.
func (d *Driver) storePrefix() string { return d.config.Installation + "." }

// servicePrefix starts the names of services, and so those of their tasks.
func (d *Driver) servicePrefix() string { return d.config.Installation + "-" }

// named selects the installation's objects by the start of their names, which Swarm has an index for.
func (d *Driver) named(prefixes ...string) filters.Args {
	args := filters.NewArgs(filters.Arg("label", installationLabel+"="+d.config.Installation))
	for _, prefix := range prefixes {
		args.Add("name", prefix)
	}
	return args
}
