package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/nomad"
	"github.com/faas-caravan/faas-caravan/orchestrators/swarm"
	"github.com/faas-caravan/faas-caravan/provider/cluster/images"
)

// clusterSettings say which cluster and registries to use. Its address and
// credentials come from the standard DOCKER_* or NOMAD_* variables.
type clusterSettings struct {
	Orchestrator orchestratorName `env:"orchestrator" group:"Cluster" placeholder:"swarm|nomad" help:"The platform. It is reached through the standard DOCKER_* or NOMAD_* variables."`
	Installation string           `env:"installation" group:"Cluster" default:"openfaas" help:"Marks what is ours in the cluster."`
	Network      string           `env:"network" group:"Cluster" placeholder:"NAME" help:"Swarm: the overlay network for functions. By default the one labelled openfaas=true."`
	ProfilesFile string           `env:"profiles_file" group:"Cluster" placeholder:"FILE" help:"The YAML file of profiles: the networks, services and volumes that functions may have."`

	DefaultMemory  memory  `env:"default_memory" group:"Cluster" default:"128Mi" help:"Nomad: the memory of a function that names none."`
	DefaultCPU     cpu     `env:"default_cpu" group:"Cluster" default:"50m" help:"Nomad: the CPU reserved for a function that names none."`
	GatewayAddress address `env:"gateway_address" group:"Cluster" placeholder:"IP" help:"Nomad: the address of the host name gateway inside functions."`
	Relay          toggle  `env:"relay" group:"Cluster" help:"Nomad: make that name the relay on each function's own client instead. A change rolls out every function."`

	PinImages               toggle   `env:"pin_images" group:"Images" default:"true" help:"Look up each deployed tag's digest, and run that."`
	InsecureRegistries      []string `env:"insecure_registries" group:"Images" placeholder:"HOST" help:"Registries spoken to in plain HTTP."`
	DockerConfig            string   `env:"DOCKER_CONFIG" group:"Images" placeholder:"DIR" help:"The directory whose config.json holds the registries' logins."`
	SendRegistryCredentials toggle   `env:"send_registry_credentials" group:"Images" default:"true" help:"Hand logins to the orchestrator. If false, Nomad clients can use their own, and Swarm nodes pull without one."`
}

var installationName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,18}[a-z0-9])?$`)

func (s *clusterSettings) installation() string {
	return strings.ToLower(strings.TrimSpace(s.Installation))
}

// driver returns the chosen driver. observe, which may be nil, is told of each request that it makes.
func (s *clusterSettings) driver(observe func(error)) (orchestrators.Driver, error) {
	installation := s.installation()
	if !installationName.MatchString(installation) {
		return nil, fmt.Errorf("installation: %q is not allowed: use 1 to 20 letters, digits and inner dashes", s.Installation)
	}
	switch s.Orchestrator {
	case "swarm":
		return swarm.New(swarm.Config{Installation: installation, Network: strings.TrimSpace(s.Network), Observe: observe})
	case "nomad":
		return nomad.New(nomad.Config{
			Installation: installation, GatewayAddress: s.GatewayAddress.Addr, Relay: bool(s.Relay), Observe: observe,
			DefaultSize: orchestrators.Resources{MemoryBytes: int64(s.DefaultMemory), MilliCPU: int64(s.DefaultCPU)},
		})
	}
	return nil, errors.New("no orchestrator is chosen: set orchestrator=swarm or orchestrator=nomad, or see --help")
}

func (s *clusterSettings) images() images.Config {
	return images.Config{
		Pin: bool(s.PinImages), Insecure: strings.Fields(strings.Join(s.InsecureRegistries, " ")),
		DockerConfigDir: s.DockerConfig, SendCredentials: bool(s.SendRegistryCredentials),
	}
}
