# Shared by the server and the clients; flags choose the role.
data_dir             = "/var/lib/nomad"
disable_update_check = true

advertise {
  http = "{{ GetInterfaceIP \"eth0\" }}"
  rpc  = "{{ GetInterfaceIP \"eth0\" }}"
  serf = "{{ GetInterfaceIP \"eth0\" }}"
}

acl {
  enabled = true
}

# From 1.10.2, a client measures its tasks only if this is set.
telemetry {
  publish_allocation_metrics = true
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

client {
  network_interface = "eth0"
  cpu_total_compute = 200000 # many small tasks on few cores
  max_kill_timeout  = "1h"

  # Finished allocations keep their logs, however full the host's disk is.
  gc_max_allocs            = 500
  gc_disk_usage_threshold  = 99
  gc_inode_usage_threshold = 99

  options = {
    # The env_ fingerprints call cloud metadata addresses.
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "docker"
  }
}
