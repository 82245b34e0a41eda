// Package swarm runs workloads as Docker Swarm services, and keeps records in
// the labels of Swarm configs.
package swarm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

const (
	oldestAPI        = "1.41" // Docker 20.10
	startIntervalAPI = "1.44" // Docker 25

	slowWakeNotice = "before Docker 25, a function whose image has a HEALTHCHECK wakes only after one whole interval of it"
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
	agents  *agents
	kills   kills
}

type clusterFacts struct {
	networkID, api string
	limitsSwap     bool
}

var (
	_ orchestrators.Driver      = (*Driver)(nil)
	_ orchestrators.LoginSetter = (*Driver)(nil)
)

// New returns a driver. It sends nothing to the engine.
func New(config Config) (*Driver, error) {
	engine, err := client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation(), withTransport(config.Observe))
	if err != nil {
		return nil, orchestrators.Invalid("check DOCKER_HOST and DOCKER_CERT_PATH: %w", err)
	}
	if host := engine.DaemonHost(); !strings.HasPrefix(host, "unix://") && !strings.HasPrefix(host, "tcp://") {
		return nil, orchestrators.Invalid("DOCKER_HOST is %s: use a unix:// or tcp:// address", host)
	}
	d := &Driver{config: config, engine: engine, agents: newAgents(), kills: kills{byContainer: map[string]killAnswer{}}}
	d.cluster.Store(&clusterFacts{api: oldestAPI})
	return d, nil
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
	overlay, err := d.findOverlay(ctx, d.config.Network)
	if err != nil {
		return orchestrators.Cluster{}, err
	}
	limitsSwap, err := d.canLimitSwap(ctx)
	if err != nil {
		return orchestrators.Cluster{}, err
	}
	d.cluster.Store(&clusterFacts{networkID: overlay.id, api: api, limitsSwap: limitsSwap})

	cluster := orchestrators.Cluster{
		Orchestrator:    "swarm",
		Neighbour:       overlay.subnets[0].Addr().Next(),
		Network:         orchestrators.Network{Name: overlay.name, Subnets: overlay.subnets},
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
		return misconfigured(fmt.Sprintf("Docker %s with API %s is too old", info.ServerVersion, api),
			"upgrade to Docker 20.10 or later, and leave DOCKER_API_VERSION unset")
	}
	return nil
}

func checkManager(info system.Info) error {
	state := info.Swarm
	listedAsManager := slices.ContainsFunc(state.RemoteManagers, func(p swarm.Peer) bool { return p.NodeID == state.NodeID })
	switch {
	case state.LocalNodeState == swarm.LocalNodeStateInactive:
		return misconfigured(fmt.Sprintf("the Docker engine %s is not in a Swarm", info.Name),
			"run `docker swarm init` there, or set DOCKER_HOST to a Swarm manager")
	case state.LocalNodeState == swarm.LocalNodeStateLocked:
		return unavailable(fmt.Sprintf("the Swarm manager %s is locked", info.Name), "run `docker swarm unlock` there")
	case state.LocalNodeState == swarm.LocalNodeStateActive && !state.ControlAvailable && !listedAsManager:
		return misconfigured(fmt.Sprintf("the Docker engine %s is a Swarm worker", info.Name),
			"run on a manager (constraint node.role == manager), or set DOCKER_HOST to one")
	case !state.ControlAvailable || state.Error != "":
		return unavailable(fmt.Sprintf("the Swarm manager %s is not ready (%s)", info.Name, lines.Join(string(state.LocalNodeState)+" "+state.Error)),
			"bring more than half of the managers up")
	}
	return nil
}
