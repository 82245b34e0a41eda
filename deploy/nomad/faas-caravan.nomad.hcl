# The provider, its queue, the OpenFaaS gateway and Prometheus, on one client
# with host networking. Needs no Consul, Vault or CNI plugins. docs/nomad.md says
# how to install it.
#
# The gateway answers on port 8080 of the node, and functions reach it as
# http://gateway:8080. With var.standalone there is no gateway, and a provider
# answers on that port of several clients: see docs/standalone.md.

variable "node" {
  description = "Name of the client that runs all four, as `nomad node status` shows it. With var.standalone, the one of those that keeps the queue."
  type        = string
}

variable "standalone" {
  description = "Leaves the gateway out. NAME=ADDRESS for each client that is to run a provider. It needs relay.nomad.hcl."
  type        = list(string)
  default     = []

  validation {
    condition     = length([for client in var.standalone : client if length(split("=", client)) != 2]) == 0
    error_message = "Name each client that is to run a provider as NAME=ADDRESS."
  }
}

# Not "all", with which Nomad 2.0.1 gives the client no allocation of any job.
variable "node_pool" {
  description = "The node pool of that client."
  type        = string
  default     = "default"
}

variable "provider_image" {
  type    = string
  default = "localhost/faas-caravan:local"
}

variable "gateway_image" {
  type    = string
  default = "ghcr.io/openfaas/gateway:0.27.12"
}

variable "prometheus_image" {
  type    = string
  default = "prom/prometheus:v3.5.0"
}

variable "insecure_registries" {
  description = "Registries spoken to in plain HTTP, separated by commas."
  type        = string
  default     = ""
}

variable "console_port" {
  description = "The console's port on each provider's client, or empty for no console: see docs/console.md."
  type        = string
  default     = "8090"
}

variable "tls" {
  description = "With var.standalone: the item of the job's variable that holds a certificate, its chain and its key as PEM, for port 8080 and the console."
  type        = string
  default     = ""

  validation {
    condition     = regex_replace(var.tls, "^[A-Za-z_][A-Za-z0-9_]*$", "") == ""
    error_message = "Name an item of letters, digits and underscores, such as tls_1."
  }
}

variable "domains" {
  description = "Serves the functions' domains on port 80 of each provider's client, and on 443 if there are certificates: see docs/domains.md."
  type        = bool
  default     = false
}

variable "acme_email" {
  description = "Obtains certificates under this contact. The job's variable then needs acme_storage_key."
  type        = string
  default     = ""
}

variable "acme_directory" {
  description = "Another authority than Let's Encrypt."
  type        = string
  default     = ""
}

variable "certificate_volume" {
  description = "A host volume with your own certificates."
  type        = string
  default     = ""
}

variable "trusted_proxies" {
  description = "Addresses and ranges whose X-Forwarded headers are kept, separated by commas."
  type        = string
  default     = ""
}

variable "profiles" {
  description = "The text of the profiles file: see docs/profiles.md."
  type        = string
  default     = ""
}

variable "prometheus" {
  description = "Adds Prometheus to var.standalone. The gateway always has it."
  type        = bool
  default     = false
}

variable "prometheus_bind" {
  description = "Prometheus has no login. 0.0.0.0 opens it to the node's network."
  type        = string
  default     = "127.0.0.1"
}

variable "queue_replicas" {
  description = "Three times NAME=ADDRESS: the clients of a queue of three replicas. The first is var.node."
  type        = list(string)
  default     = []

  validation {
    condition     = length(var.queue_replicas) == 0 || length(var.queue_replicas) == 3
    error_message = "Name three clients, each as NAME=ADDRESS."
  }
}

variable "async" {
  description = "Adds the gateway's own queue for its /async-function/."
  type        = bool
  default     = false
}

variable "nats_image" {
  type    = string
  default = "nats-streaming:0.25.6"
}

variable "queue_worker_image" {
  type    = string
  default = "ghcr.io/openfaas/queue-worker:0.14.2"
}

locals {
  # Files of a task's secrets directory, and the items of the job's variable that they hold.
  login_files = {
    basic-auth-user     = "user"
    basic-auth-password = "password"
  }
  # A variable's validation cannot look at another, so a file that is not there gives the error.
  tls_files = var.tls == "" ? {} : { tls = length(var.standalone) > 0 ? var.tls : file("tls needs the variable standalone") }
  tls_file  = length(local.tls_files) > 0 ? "${NOMAD_SECRETS_DIR}/tls" : ""

  standalone = length(var.standalone) > 0

  acme_files = var.acme_email != "" ? { acme-storage-key = "acme_storage_key" } : {}
  public_tls = var.acme_email != "" || var.certificate_volume != ""
  public     = var.domains || var.acme_email != "" || var.certificate_volume != ""

  # The address at which others reach each provider's client. Beside the gateway, all is on one.
  addresses = {
    for client in(length(var.standalone) > 0 ? var.standalone : ["${var.node}=127.0.0.1"]) :
    trimspace(split("=", client)[0]) => trimspace(split("=", client)[1])
  }

  replicated = length(var.queue_replicas) > 0
  queues = [for i, replica in(length(var.queue_replicas) > 0 ? var.queue_replicas : ["${var.node}=${local.addresses[var.node]}"]) : {
    name      = i == 0 ? "queue" : "queue-${i + 1}"
    node      = split("=", replica)[0]
    address   = split("=", replica)[1]
    port      = 4222 + i
    peer_port = 6222 + i
  }]

  scrape_gateway = "\n  - job_name: gateway\n    static_configs:\n      - targets: [\"127.0.0.1:8082\"]"

  # The gateway's own NATS makes way for the queue.
  nats_port = var.async ? "4221" : "4222"
}

# The provider and the gateway survive an outage of the servers. Without the
# disconnect blocks, Nomad would stop them afterwards for missed heartbeats.
# Without "once" on their templates ("noop" before Nomad 1.10.2), it would kill
# them when a template's retries run out.
job "faas-caravan" {
  namespace   = "openfaas"
  datacenters = ["*"]
  node_pool   = var.node_pool
  priority    = 70 # placed ahead of functions

  update {
    min_healthy_time = "2s"
    auto_revert      = true
  }

  # A group for each client, since Nomad would not keep the canaries of one group apart.
  dynamic "group" {
    for_each = keys(local.addresses)
    labels   = [local.standalone ? "provider-${group.value}" : "provider"]
    content {
      disconnect { lost_after = "24h" }

      constraint {
        attribute = "${node.unique.name}"
        value     = group.value
      }

      # The new provider starts beside the old one, and both listen until the old
      # one has drained. Declaring static ports would forbid that.
      update {
        canary            = 1
        auto_promote      = true
        progress_deadline = "0s" # or Nomad refuses a kill_timeout above 10m
      }

      network {
        port "metrics" {}
      }

      service {
        name     = "faas-caravan"
        provider = "nomad"
        port     = "metrics"

        check {
          type     = "http"
          path     = "/healthz"
          interval = "2s"
          timeout  = "2s"
        }
      }

      restart {
        attempts = 10
        interval = "1m"
        delay    = "1s"
        mode     = "delay"
      }

      dynamic "volume" {
        for_each = compact([var.certificate_volume])
        labels   = ["certificates"]
        content {
          # Only the mount is read-only: a dynamic host volume by default takes no read-only claim.
          type   = "host"
          source = volume.value
        }
      }

      task "provider" {
        driver = "docker"

        # Docker gives no other user a port below 1024 on the host. Only processes of one user
        # can share a port, so beside the relay it is the same with and without domains.
        user = local.public || local.standalone ? "0" : ""

        # A held call (60s), then write_timeout. The client's max_kill_timeout
        # (30s unless raised) caps it.
        kill_timeout = "6m30s"

        config {
          image           = var.provider_image
          args            = local.standalone ? ["--inner-port=8081"] : [] # for the relays
          network_mode    = "host"
          readonly_rootfs = true
          cap_drop        = ["all"]
          cap_add         = local.public ? ["net_bind_service"] : []

          healthchecks { disable = true } # Nomad has its own
        }

        dynamic "volume_mount" {
          for_each = compact([var.certificate_volume])
          content {
            volume      = "certificates"
            destination = "/certificates"
            read_only   = true
          }
        }

        env {
          orchestrator        = "nomad"
          standalone          = local.standalone
          relay               = local.standalone
          port                = local.standalone ? "8080" : "8081"
          console_port        = var.console_port
          tls_cert_file       = local.tls_file
          tls_key_file        = local.tls_file
          reuse_port          = "true"
          metrics_port        = "${NOMAD_PORT_metrics}"
          advertise_address   = "${NOMAD_IP_metrics}"
          gateway_address     = "${NOMAD_IP_metrics}"
          write_timeout       = "5m"
          queue_url           = join(",", [for queue in local.queues : "nats://${queue.address}:${queue.port}"])
          queue_replicas      = length(local.queues)
          insecure_registries = var.insecure_registries
          profiles_file       = "${NOMAD_TASK_DIR}/profiles.yml"
          secret_mount_path   = "${NOMAD_SECRETS_DIR}"
          DOCKER_CONFIG       = "${NOMAD_SECRETS_DIR}"

          public_port           = local.public ? "80" : ""
          public_tls_port       = local.public_tls ? "443" : ""
          public_cert_dir       = var.certificate_volume != "" ? "/certificates" : ""
          trusted_proxies       = var.trusted_proxies
          acme_email            = var.acme_email
          acme_directory        = var.acme_directory
          acme_storage_key_file = "${NOMAD_SECRETS_DIR}/acme-storage-key"

          # The provider rewrites this when registry_login changes in the job's variable.
          NOMAD_REGISTRY_LOGIN_FILE = "${NOMAD_SECRETS_DIR}/config.json"
        }

        identity {
          env = true
        }

        # The task's own socket to the agent needs no TLS certificate. It takes the
        # workload identity, or else nomad_token. Nomad 1.6 lets no identity run a
        # job, so there the choice is a token or, with ACLs off, the agent's port.
        template {
          destination = "secrets/nomad.env"
          env         = true
          change_mode = "noop"
          once        = true
          data        = <<-EOT
            NOMAD_ADDR=unix://{{ env "NOMAD_SECRETS_DIR" }}/api.sock
            {{ with nomadVar "nomad/jobs/faas-caravan" }}{{ with (index . "nomad_token").Value }}
            NOMAD_TOKEN={{ . }}
            {{ else }}{{ if env "attr.nomad.version" | regexMatch "^1[.]6[.]" }}
            NOMAD_ADDR=http://{{ env "attr.nomad.advertise.address" }}
            NOMAD_TOKEN=
            {{ end }}{{ end }}{{ end }}
          EOT
        }

        dynamic "template" {
          for_each = merge(local.login_files, local.tls_files, local.acme_files)
          content {
            destination          = "secrets/${template.key}"
            data                 = "{{ with nomadVar \"nomad/jobs/faas-caravan\" }}{{ .${template.value} }}{{ end }}"
            error_on_missing_key = true
            change_mode          = "noop"
            once                 = true
          }
        }

        # In base64, so that Nomad expands nothing in it.
        template {
          destination = "local/profiles.yml"
          data        = "{{ base64Decode \"${base64encode(var.profiles)}\" }}\n"
          change_mode = "noop"
          once        = true
        }

        template {
          destination = "secrets/config.json"
          change_mode = "noop"
          once        = true
          data        = <<-EOT
            {{ with nomadVar "nomad/jobs/faas-caravan" }}{{ or (index . "registry_login").Value "{}" }}{{ end }}
          EOT
        }

        resources {
          cpu    = 500
          memory = 512
        }
      }
    }
  }

  # Async calls wait here. The store is a host volume: Nomad gives up an ephemeral
  # disk when the job is stopped, and a default client refuses Docker's volumes.
  dynamic "group" {
    for_each = local.queues
    labels   = [group.value.name]
    content {
      disconnect { lost_after = "24h" }

      constraint {
        attribute = "${node.unique.name}"
        value     = group.value.node
      }

      volume "store" {
        type   = "host"
        source = "faas-caravan-${group.value.name}"
      }

      network {
        port "health" {}
        port "clients" {
          static = group.value.port
        }
        port "peers" {
          static = group.value.peer_port
        }
      }

      service {
        name     = "faas-caravan-queue"
        provider = "nomad"
        port     = "health"

        check {
          type     = "http"
          path     = "/healthz"
          interval = "2s"
          timeout  = "2s"
        }
      }

      restart {
        attempts = 10
        interval = "1m"
        delay    = "1s"
        mode     = "delay"
      }

      task "queue" {
        driver       = "docker"
        kill_timeout = "30s"

        config {
          image           = var.provider_image
          args            = ["queue"]
          network_mode    = "host"
          readonly_rootfs = true
          cap_drop        = ["all"]

          healthchecks { disable = true } # Nomad has its own
        }

        volume_mount {
          volume      = "store"
          destination = "/var/lib/faas-caravan"
        }

        env {
          queue_bind        = local.replicated || local.standalone ? "0.0.0.0" : "127.0.0.1"
          queue_port        = group.value.port
          queue_peers       = local.replicated ? join(",", [for queue in local.queues : "${queue.address}:${queue.peer_port}"]) : ""
          queue_member      = group.key + 1
          metrics_port      = "${NOMAD_PORT_health}"
          secret_mount_path = "${NOMAD_SECRETS_DIR}"
        }

        dynamic "template" {
          for_each = local.login_files
          content {
            destination          = "secrets/${template.key}"
            data                 = "{{ with nomadVar \"nomad/jobs/faas-caravan\" }}{{ .${template.value} }}{{ end }}"
            error_on_missing_key = true
            change_mode          = "noop"
            once                 = true
          }
        }

        # It keeps an index of every call.
        resources {
          cpu    = 500
          memory = 1024
        }
      }
    }
  }

  dynamic "group" {
    for_each = local.standalone ? [] : ["gateway"]
    labels   = [group.value]
    content {
      disconnect { lost_after = "24h" }

      constraint {
        attribute = "${node.unique.name}"
        value     = var.node
      }

      network {
        port "http" {
          static = 8080
        }
        port "metrics" {
          static = 8082
        }
      }

      restart {
        attempts = 10
        interval = "1m"
        delay    = "1s"
        mode     = "delay"
      }

      task "gateway" {
        driver = "docker"

        config {
          image           = var.gateway_image
          network_mode    = "host"
          readonly_rootfs = true
          cap_drop        = ["all"]
        }

        env {
          functions_provider_url = "http://127.0.0.1:8081/"
          function_namespace     = "openfaas-fn"
          faas_prometheus_host   = "127.0.0.1"
          faas_nats_address      = var.async ? "127.0.0.1" : ""
          faas_nats_port         = local.nats_port
          basic_auth             = "true"
          secret_mount_path      = "${NOMAD_SECRETS_DIR}"
          scale_from_zero        = "false" # the provider holds calls and wakes functions itself

          # Longer than the provider's hold and write_timeout together, so that
          # callers get its 504, which names the limit.
          read_timeout     = "6m10s"
          write_timeout    = "6m10s"
          upstream_timeout = "6m5s"

          # Below the task's memory, which also has to hold the sockets' buffers.
          GOMEMLIMIT = "640MiB"
        }

        dynamic "template" {
          for_each = local.login_files
          content {
            destination          = "secrets/${template.key}"
            data                 = "{{ with nomadVar \"nomad/jobs/faas-caravan\" }}{{ .${template.value} }}{{ end }}"
            error_on_missing_key = true
            change_mode          = "noop"
            once                 = true
          }
        }

        # Enough for 10,000 held calls, at about 50 KiB each.
        resources {
          cpu    = 500
          memory = 768
        }
      }

      dynamic "task" {
        for_each = var.async ? ["nats"] : []
        labels   = [task.value]
        content {
          driver = "docker"

          lifecycle {
            hook    = "prestart"
            sidecar = true
          }

          # NATS has no login, so it listens where functions cannot reach it.
          config {
            image        = var.nats_image
            network_mode = "host"
            cap_drop     = ["all"]
            args         = ["--store", "memory", "--cluster_id", "faas-cluster", "--addr", "127.0.0.1", "--port", local.nats_port]
          }
        }
      }

      dynamic "task" {
        for_each = var.async ? ["queue-worker"] : []
        labels   = [task.value]
        content {
          driver = "docker"

          config {
            image           = var.queue_worker_image
            network_mode    = "host"
            extra_hosts     = ["gateway:127.0.0.1"] # for callbacks to functions
            readonly_rootfs = true
            cap_drop        = ["all"]
          }

          env {
            faas_nats_address    = "127.0.0.1"
            faas_nats_port       = local.nats_port
            faas_gateway_address = "127.0.0.1"
            ack_wait             = "6m15s" # longer than the gateway's timeouts, or a slow call is made twice
          }
        }
      }
    }
  }

  # The gateway cannot list functions without it.
  dynamic "group" {
    for_each = local.standalone && !var.prometheus ? [] : ["prometheus"]
    labels   = [group.value]
    content {
      disconnect { lost_after = "24h" }

      constraint {
        attribute = "${node.unique.name}"
        value     = var.node
      }

      network {
        port "http" {
          static = 9090
        }
      }

      ephemeral_disk {
        size    = 2000
        sticky  = true
        migrate = true
      }

      task "prometheus" {
        driver = "docker"

        config {
          image        = var.prometheus_image
          network_mode = "host"
          cap_drop     = ["all"]
          args = [
            "--config.file=${NOMAD_TASK_DIR}/prometheus.yml",
            "--storage.tsdb.path=${NOMAD_ALLOC_DIR}/data",
            "--storage.tsdb.retention.size=1500MB",
            "--web.listen-address=${var.prometheus_bind}:9090",
          ]
        }

        template {
          destination = "local/prometheus.yml"
          change_mode = "noop"
          data        = <<-EOT
            global:
              scrape_interval: 5s
            scrape_configs:${local.standalone ? "" : local.scrape_gateway}
              - job_name: faas-caravan
                file_sd_configs:
                  - files: [providers.yml]
          EOT
        }

        template {
          destination = "local/providers.yml"
          change_mode = "noop" # Prometheus watches the file
          data        = <<-EOT
            - targets: [{{ range nomadService "faas-caravan" }}"{{ .Address }}:{{ .Port }}", {{ end }}]
          EOT
        }

        resources {
          cpu    = 200
          memory = 512
        }
      }
    }
  }
}
