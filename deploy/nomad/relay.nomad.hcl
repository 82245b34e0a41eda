# Without the gateway: what the functions of each client reach as
# http://gateway:8080. It passes their connections on to a provider that is up.
# docs/standalone.md says how to install it.

variable "standalone" {
  description = "NAME=ADDRESS for each client that runs a provider, as faas-caravan.nomad.hcl is given them."
  type        = list(string)

  validation {
    condition     = length(var.standalone) > 0 && length([for client in var.standalone : client if length(split("=", client)) != 2]) == 0
    error_message = "Name each client that runs a provider as NAME=ADDRESS."
  }
}

variable "node_pool" {
  description = "The node pool that functions run in, or all."
  type        = string
  default     = "default"
}

variable "provider_image" {
  type    = string
  default = "localhost/faas-caravan:local"
}

locals {
  # Their inner_port.
  providers = join(",", [for client in var.standalone : "${trimspace(split("=", client)[1])}:8081"])
}

job "faas-caravan-relay" {
  type        = "system"
  namespace   = "openfaas"
  datacenters = ["*"]
  node_pool   = var.node_pool
  priority    = 70 # placed ahead of functions

  # Nomad starts a changed system task only once the old one has ended, but a group
  # of another name at once. The two then share the port for shutdown_delay.
  dynamic "group" {
    for_each = [substr(md5("${var.provider_image} ${local.providers}"), 0, 8)]
    labels   = ["relay-${group.value}"]
    content {
      disconnect { lost_after = "24h" }

      restart {
        attempts = 10
        interval = "15s"
        delay    = "1s"
        mode     = "delay"
      }

      task "relay" {
        driver         = "docker"
        user           = "0" # the provider's, or the two could not share port 8080
        shutdown_delay = "1m"
        kill_timeout   = "6m30s" # as the provider's

        config {
          image           = var.provider_image
          args            = ["relay"]
          network_mode    = "host"
          readonly_rootfs = true
          cap_drop        = ["all"]

          healthchecks { disable = true } # the image's own asks a provider
        }

        env {
          relay_listen = "${attr.driver.docker.bridge_ip}:8080"
          relay_to     = local.providers
        }

        resources {
          cpu    = 100
          memory = 128
        }
      }
    }
  }
}
