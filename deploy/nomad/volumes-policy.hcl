# What the provider needs beside policy.hcl for profiles that have volumes. docs/profiles.md shows how to apply it.

# It mounts only what a profile names. To hold it to that, repeat this block with each name in place of "*".
host_volume "*" {
  policy = "write"
}

# The builder's. Before Nomad 1.10, a host volume belongs to no namespace.
host_volume "faas-caravan-engine" {
  policy = "deny"
}

namespace "openfaas" {
  # Before Nomad 1.10, remove host-volume-read.
  capabilities = ["host-volume-read", "csi-read-volume", "csi-mount-volume"]
}

# Mounting a CSI volume needs this too.
plugin {
  policy = "read"
}
