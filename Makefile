# docs/testing.md describes these targets and their variables.

IMAGE ?= localhost/faas-caravan:local
export ORCHESTRATOR GATEWAY KEEP RUN

# The tests mostly wait for a cluster, so more of them run at once than there are cores.
CLUSTER_TEST = go test -count=1 -p 1 -parallel 6 $(TESTFLAGS)

.PHONY: build image dist up down test lint unit browser integration chaos bench stock compat
.NOTPARALLEL:

build:
	scripts/build bin/faas-caravan

image:
	scripts/image $(IMAGE)

dist:
	scripts/dist

up:
	@scripts/demo up $(or $(ORCHESTRATOR),swarm)

down:
	@scripts/demo down

test: SHORT = -short
test: lint unit browser integration

lint:
	scripts/lint

unit:
	go test -race ./...

browser:
	bash -c '. scripts/lib.sh && need chromium:chromium'
	go test -race -tags browser -run Browser $(TESTFLAGS) ./provider/serve/console

integration:
	scripts/integration scripts/suite -count=1 -p 1 -parallel 6 -run "$$RUN" -tags integration -timeout 25m $(SHORT) $(TESTFLAGS)

chaos:
	scripts/integration sh -c '$(CLUSTER_TEST) -run "$$RUN" -tags chaos -timeout 90m -v ./integration/chaos'

bench:
	bash -c '. scripts/lib.sh && need wrk:wrk nginx:nginx-light'
	scripts/integration sh -c '$(CLUSTER_TEST) -v -bench "$${RUN:-.}" -benchtime 1x -tags bench -timeout 90m ./integration/bench'

stock:
	scripts/stock $(CLUSTER_TEST) -tags stock -timeout 30m -v ./integration/stock

compat:
	DOCKER_VERSION=20.10 NOMAD_VERSION=1.6.3 $(MAKE) integration KEEP=
	DOCKER_VERSION=26.1 NOMAD_VERSION=1.11.3 $(MAKE) integration KEEP=
