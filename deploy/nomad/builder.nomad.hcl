# The builder. docs/builds.md says how to install it, and what trusting it means.
#
# It answers on port 8088 of the node, and builds in that node's Docker engine.

variable "node" {
  description = "Name of the client that builds, as `nomad node status` shows it."
  type        = string
}

variable "node_pool" {
  description = "The node pool of that client."
  type        = string
  default     = "default"
}

variable "provider_image" {
  type    = string
  default = "localhost/faas-caravan:local"
}

variable "allowed_images" {
  description = "The repositories that builds may push to, separated by commas."
  type        = string
}

variable "insecure_registries" {
  description = "Registries spoken to in plain HTTP, separated by commas."
  type        = string
  default     = ""
}

job "faas-caravan-builder" {
  # Not the provider's, where it may replace any job and so read that job's variables.
  namespace   = "openfaas-builder"
  datacenters = ["*"]
  node_pool   = var.node_pool

  update {
    min_healthy_time = "2s"
    auto_revert      = true
  }

  group "builder" {
    constraint {
      attribute = "${node.unique.name}"
      value     = var.node
    }

    # A default client refuses Docker's own bind mounts.
    volume "engine" {
      type   = "host"
      source = "faas-caravan-engine"
    }

    network {
      port "builds" {
        static = 8088
        to     = 8080
      }
      port "metrics" {
        to = 9102
      }
    }

    service {
      name     = "faas-caravan-builder"
      provider = "nomad"
      port     = "metrics"

      check {
        type     = "http"
        path     = "/healthz"
        interval = "3s"
        timeout  = "5s"

        # A restarted engine has a new socket, which only a new container mounts.
        check_restart {
          limit = 5
        }
      }
    }

    restart {
      attempts = 10
      interval = "1m"
      delay    = "1s"
      mode     = "delay"
    }

    task "builder" {
      driver       = "docker"
      user         = "0" # owns the engine's socket, whose group differs from host to host
      kill_timeout = "10s"

      # Its root stays writable: /tmp there is on the engine's disk, which is the
      # one that min_free_disk must watch.
      config {
        image    = var.provider_image
        args     = ["builder"]
        ports    = ["builds", "metrics"]
        cap_drop = ["all"]
      }

      volume_mount {
        volume      = "engine"
        destination = "/var/run/docker.sock"
      }

      env {
        allowed_images      = var.allowed_images
        insecure_registries = var.insecure_registries
        secret_mount_path   = "${NOMAD_SECRETS_DIR}"
        DOCKER_CONFIG       = "${NOMAD_SECRETS_DIR}"
      }

      dynamic "template" {
        for_each = { payload-secret = "payload_secret", build-secrets-key = "build_secrets_key" }
        content {
          destination          = "secrets/${template.key}"
          data                 = "{{ with nomadVar \"nomad/jobs/faas-caravan-builder\" }}{{ .${template.value} }}{{ end }}"
          error_on_missing_key = true
        }
      }

      # Each build reads it anew.
      template {
        destination = "secrets/config.json"
        change_mode = "noop"
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/faas-caravan-builder" }}{{ or (index . "registry_login").Value "{}" }}{{ end }}
        EOT
      }

      # Its own; the steps of a build run in the engine.
      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
