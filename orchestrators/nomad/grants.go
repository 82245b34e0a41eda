package nomad

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

var errNetworks = orchestrators.Invalid("networks: only Swarm has overlays to join: on Nomad, name what the function needs in services")

func checkGrants(grants orchestrators.Grants) error {
	if len(grants.Networks) > 0 {
		return errNetworks
	}
	for _, spread := range grants.Spread {
		if spreadTarget(spread) == "" {
			return orchestrators.Invalid("spread: only Swarm's nodes have a %s: set meta on the Nomad clients, and name its key", spread.Field)
		}
	}
	for _, volume := range grants.Volumes {
		if err := checkVolume(volume); err != nil {
			return err
		}
	}
	return nil
}

func checkVolume(volume orchestrators.Volume) error {
	if volume.Driver != "" || len(volume.Options) > 0 {
		return orchestrators.Invalid("volume %s: only Swarm takes a driver and options: make it with `nomad volume create`, and remove them", volume.Source)
	}
	return nil
}

func spreadTarget(spread orchestrators.Spread) string {
	return target(orchestrators.Constraint{Field: spread.Field, Key: spread.Key})
}

// grant gives a group of one task the checked grants.
func grant(group *api.TaskGroup, grants orchestrators.Grants) {
	task := group.Tasks[0]
	task.User = grants.User
	grantConfig(task.Config, grants)
	for _, spread := range grants.Spread {
		group.Spreads = append(group.Spreads, &api.Spread{Attribute: spreadTarget(spread)})
	}
	if len(grants.Volumes) > 0 {
		group.Volumes = map[string]*api.VolumeRequest{}
	}
	for i, volume := range grants.Volumes {
		name := requestName(i)
		group.Volumes[name] = volumeRequest(name, volume)
		task.VolumeMounts = append(task.VolumeMounts, &api.VolumeMount{Volume: &name, Destination: new(escapeEnv(volume.Target)), ReadOnly: &volume.ReadOnly})
	}
	// The volume is on one node, so a count that is raised by hand starts no second writer.
	if grants.SoleWriter() {
		group.Constrain(api.NewConstraint("", api.ConstraintDistinctHosts, "true"))
	}
}

func grantConfig(config map[string]any, grants orchestrators.Grants) {
	lists := map[string][]string{"dns_servers": grants.DNS.Servers, "dns_search_domains": grants.DNS.Search, "dns_options": grants.DNS.Options}
	for _, host := range grants.Hosts {
		lists["extra_hosts"] = append(lists["extra_hosts"], host.Name+":"+host.Address)
	}
	for key, values := range lists {
		var escaped []string
		for _, value := range values {
			escaped = append(escaped, escapeConfig(value))
		}
		// In /etc/hosts the first line for a name counts.
		if ours, _ := config[key].([]string); len(escaped) > 0 {
			config[key] = slices.Concat(escaped, ours)
		}
	}
	if grants.Runtime != "" {
		config["runtime"] = escapeConfig(grants.Runtime)
	}
	if grants.ShmBytes > 0 {
		config["shm_size"] = grants.ShmBytes
	}
}

// requestName is the name in a job of the volume with that index.
func requestName(index int) string { return "volume-" + strconv.Itoa(index) }

func volumeRequest(name string, volume orchestrators.Volume) *api.VolumeRequest {
	request := &api.VolumeRequest{Name: name, Type: string(cmp.Or(volume.Type, orchestrators.HostVolume)), Source: volume.Source, ReadOnly: volume.ReadOnly}
	if volume.Type != orchestrators.CSIVolume {
		return request
	}
	mode := api.CSIVolumeAccessModeSingleNodeWriter
	switch {
	case volume.Shared && volume.ReadOnly:
		mode = api.CSIVolumeAccessModeMultiNodeReader
	case volume.Shared:
		mode = api.CSIVolumeAccessModeMultiNodeMultiWriter
	case volume.ReadOnly:
		mode = api.CSIVolumeAccessModeSingleNodeReader
	}
	request.AccessMode, request.AttachmentMode = string(mode), string(api.CSIVolumeAttachmentModeFilesystem)
	return request
}
