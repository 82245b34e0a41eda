version: "2"

run:
  build-tags: [integration, chaos, bench, stock, browser]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        only-drivers-import-an-sdk:
          files: ["$all", "!**/orchestrators/swarm/**", "!**/orchestrators/nomad/**", "!**/builder/buildkit/**", "!**/integration/**"]
          deny:
            - pkg: github.com/docker/docker/
              desc: only orchestrators/swarm and builder/buildkit speak to Docker
            - pkg: github.com/hashicorp/nomad
              desc: only orchestrators/nomad speaks to Nomad
        drivers-know-no-provider:
          files: ["**/orchestrators/**"]
          deny:
            - pkg: github.com/faas-caravan/faas-caravan/provider
              desc: imports run from the provider to the drivers
        provider-knows-no-driver:
          files: ["**/provider/**"]
          deny:
            - pkg: github.com/faas-caravan/faas-caravan/orchestrators/swarm
              desc: only cmd chooses a driver
            - pkg: github.com/faas-caravan/faas-caravan/orchestrators/nomad
              desc: only cmd chooses a driver
        # Within provider/: serve, async, manage, reconcile, calls, cluster, decide, model.
        async-imports-only-below:
          files: ["**/provider/async/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above async}
        only-storage-speaks-nats:
          files: ["**/provider/**", "!**/provider/async/storage/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io, desc: only provider/async/storage speaks to the queue}
        manage-imports-only-below:
          files: ["**/provider/manage/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above manage}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/async, desc: async is above manage}
        reconcile-imports-only-below:
          files: ["**/provider/reconcile/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above reconcile}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/async, desc: async is above reconcile}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/manage, desc: manage is above reconcile}
        calls-imports-only-below:
          files: ["**/provider/calls/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above calls}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/async, desc: async is above calls}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/manage, desc: manage is above calls}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/reconcile, desc: reconcile is above calls}
        cluster-imports-only-below:
          files: ["**/provider/cluster/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above cluster}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/async, desc: async is above cluster}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/manage, desc: manage is above cluster}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/reconcile, desc: reconcile is above cluster}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/calls, desc: calls is above cluster}
        decide-imports-only-below:
          files: ["**/provider/decide/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above decide}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/async, desc: async is above decide}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/manage, desc: manage is above decide}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/reconcile, desc: reconcile is above decide}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/calls, desc: calls is above decide}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/cluster, desc: cluster is above decide}
        model-imports-only-below:
          files: ["**/provider/model/**", "!$test"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider/serve, desc: serve is above model}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/async, desc: async is above model}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/manage, desc: manage is above model}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/reconcile, desc: reconcile is above model}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/calls, desc: calls is above model}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/cluster, desc: cluster is above model}
            - {pkg: github.com/faas-caravan/faas-caravan/provider/decide, desc: decide is above model}
        queue-imports-only-the-model:
          list-mode: lax
          files: ["${config-path}/queue/**"]
          allow: [github.com/faas-caravan/faas-caravan/provider/model]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider, desc: the queue is a process of its own}
        relay-imports-no-provider:
          files: ["${config-path}/relay/**"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider, desc: the relay is a process of its own}
        agent-imports-no-provider:
          files: ["${config-path}/agent/**"]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider, desc: the agent is a process of its own}
        builder-imports-only-the-model:
          list-mode: lax
          files: ["${config-path}/builder/**"]
          allow: [github.com/faas-caravan/faas-caravan/provider/model]
          deny:
            - {pkg: github.com/faas-caravan/faas-caravan/provider, desc: the builder is a process of its own}
        decisions-do-no-io:
          files: ["**/provider/decide/**", "**/provider/model/**"]
          deny:
            - {pkg: context, desc: decide and model are pure}
            - {pkg: net/http, desc: decide and model are pure}
        fake-is-for-tests:
          files: ["!$test"]
          deny:
            - pkg: github.com/faas-caravan/faas-caravan/orchestrators/memory
              desc: the fake is for tests only
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
