package swarm

import (
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func checkGrants(grants orchestrators.Grants) error {
	if grants.Runtime != "" {
		return orchestrators.Invalid("runtime: a Swarm service cannot choose one: set default-runtime in the daemon.json of some nodes, and name those in constraints")
	}
	for _, spread := range grants.Spread {
		if spread.Field != orchestrators.NodeLabel && spread.Field != orchestrators.EngineLabel || !constraintKey.MatchString(spread.Key) {
			return orchestrators.Invalid("spread: Swarm spreads only over a label whose key has letters, digits, dots, dashes and underscores")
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
	switch {
	case volume.Type != "":
		return orchestrators.Invalid("volume %s: only Nomad has the type %s: remove it for a named volume", volume.Source, volume.Type)
	case !volume.Shared && volume.Node == "":
		return orchestrators.Invalid("volume %s: on another node Swarm would make a new, empty one: "+
			"name its node, or mark it shared if every node mounts the same storage", volume.Source)
	}
	return nil
}

// grant gives a container all of the checked grants but the networks and the spread.
func grant(process *swarm.ContainerSpec, grants orchestrators.Grants) {
	process.User = grants.User
	if dns := grants.DNS; len(dns.Servers)+len(dns.Search)+len(dns.Options) > 0 {
		process.DNSConfig = &swarm.DNSConfig{Nameservers: dns.Servers, Search: dns.Search, Options: dns.Options}
	}
	for _, host := range grants.Hosts {
		process.Hosts = append(process.Hosts, host.Address+" "+host.Name)
	}
	for _, volume := range grants.Volumes {
		process.Mounts = append(process.Mounts, volumeMount(volume))
	}
	// A service has no setting for its size, but the engine leaves a mount at that path alone.
	if grants.ShmBytes > 0 {
		options := &mount.TmpfsOptions{SizeBytes: grants.ShmBytes, Mode: 0o1777}
		process.Mounts = append(process.Mounts, mount.Mount{Type: mount.TypeTmpfs, Target: orchestrators.ShmDir, TmpfsOptions: options})
	}
}

func volumeMount(volume orchestrators.Volume) mount.Mount {
	m := mount.Mount{Type: mount.TypeVolume, Source: escapeTemplate(volume.Source), Target: escapeTemplate(volume.Target), ReadOnly: volume.ReadOnly}
	// The engine fills an empty volume from the image, even for a read-only mount.
	m.VolumeOptions = &mount.VolumeOptions{NoCopy: volume.ReadOnly}
	if volume.Driver != "" || len(volume.Options) > 0 {
		driver := &mount.Driver{Name: volume.Driver, Options: map[string]string{}}
		for key, value := range volume.Options {
			driver.Options[key] = escapeTemplate(value)
		}
		m.VolumeOptions.DriverConfig = driver
	}
	return m
}

func preferences(spreads []orchestrators.Spread) []swarm.PlacementPreference {
	var preferences []swarm.PlacementPreference
	for _, spread := range spreads {
		preferences = append(preferences, swarm.PlacementPreference{Spread: &swarm.SpreadOver{SpreadDescriptor: nodeFields[spread.Field].name + spread.Key}})
	}
	return preferences
}
