version: "2"

run:
  build-tags: [integration, chaos, bench]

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
          files: ["$all", "!**/orchestrators/swarm/**", "!**/orchestrators/nomad/**", "!**/integration/**"]
          deny:
            - pkg: github.com/docker/docker/
              desc: only orchestrators/swarm speaks to Docker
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
