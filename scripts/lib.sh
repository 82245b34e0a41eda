# Shared by the scripts in this folder: installs and starts what they need.
# shellcheck shell=bash
set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/faas-caravan
mkdir -p "$cache"
PATH=$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }

die() {
	echo "error: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# logged NAME COMMAND... shows the command's output only if it fails.
logged() {
	local step=$1 log=$cache/$1${ORCHESTRATOR:+-$ORCHESTRATOR}.log
	shift
	"$@" >"$log" 2>&1 || {
		tail -n 30 "$log" >&2
		die "$step failed; its whole output is in $log"
	}
}

# wait_for SECONDS WHAT COMMAND... repeats the command until it succeeds.
wait_for() {
	local limit=$1 what=$2 deadline=$((SECONDS + $1)) output
	shift 2
	until output=$("$@" 2>&1); do
		((SECONDS < deadline)) || die "waited ${limit}s for $what: $output"
		sleep 0.5
	done
}

# take_turns keeps two runs from installing at once, until the subshell that calls it ends.
take_turns() {
	exec 9>"$cache/installing.lock"
	flock 9
}

# need COMMAND:PACKAGE... installs the Debian package of each missing command.
need() (
	local pair missing=()
	take_turns
	for pair in "$@"; do
		command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	command -v apt-get >/dev/null || die "install these packages and try again: ${missing[*]}"
	say "Installing ${missing[*]}"
	logged apt as_root apt-get update
	logged apt as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
)

# conda_tool NAME VERSION prints the path of a conda-forge program, installing it first if need be.
conda_tool() (
	local prefix=$cache/conda/$1-$2
	take_turns
	if [ ! -x "$prefix/bin/$1" ]; then
		command -v micromamba >/dev/null ||
			die "$1 $2 is installed with micromamba, which is not on PATH: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
		say "Installing $1 $2"
		rm -rf "$prefix"
		logged "conda-$1" micromamba create -y -p "$prefix" --override-channels -c conda-forge "$1=$2"
	fi
	echo "$prefix/bin/$1"
)

# start_engine makes `docker` reach this machine's engine, also in a shell
# where `scripts/cluster env` has pointed DOCKER_HOST at the test Swarm.
start_engine() {
	if [ -n "${TEST_HOST_ENGINE:-}" ]; then export DOCKER_HOST=$TEST_HOST_ENGINE; fi
	docker version >/dev/null 2>&1 && return
	[ -z "${DOCKER_HOST:-}" ] || [ "$DOCKER_HOST" = unix:///var/run/docker.sock ] ||
		die "no Docker engine answers at DOCKER_HOST=$DOCKER_HOST: start it, or unset the variable"
	need dockerd:docker.io iptables:iptables ip:iproute2
	need docker:docker-cli
	if ! as_root docker version >/dev/null 2>&1; then
		say "Starting the Docker engine"
		if [ -d /run/systemd/system ]; then
			as_root systemctl start docker
		else
			as_root setsid --fork dockerd >"$cache/dockerd.log" 2>&1 </dev/null
		fi
		wait_for 60 "the Docker engine" as_root docker version
	fi
	docker version >/dev/null 2>&1 ||
		die "$(id -un) may not use the Docker engine: run 'sudo usermod -aG docker $(id -un)' and log in again"
}

release() { echo "${RELEASE:-$(git -C "$root" describe --tags --always --dirty 2>/dev/null || echo dev)}"; }

# use_cluster swarm|nomad points this shell at a running test cluster, and
# `docker` at the node that runs the gateway.
use_cluster() {
	local exports
	exports=$("$root/scripts/cluster" env)
	eval "$exports"
	case $1 in
	swarm) gateway_host=$CLUSTER_NET.10 second_host=$CLUSTER_NET.11 ;;
	nomad) gateway_host=$CLUSTER_NET.21 second_host=$CLUSTER_NET.22 ;;
	*) die "the orchestrator is '$1': use swarm or nomad" ;;
	esac
	export DOCKER_HOST=tcp://$gateway_host:2375
}

# push_image NAME DOCKERFILE CONTEXT prints the image's name by digest in the test registry.
push_image() {
	local image=$TEST_REGISTRY/$1:local${GUEST:-}
	logged image env DOCKER_BUILDKIT=0 docker build --tag "$image" --file - "$3" <"$2"
	logged image docker push "$image"
	pushed_image "$1"
}

# pushed_image NAME prints that name for an earlier push, or nothing if it fails.
pushed_image() { docker image inspect --format '{{index .RepoDigests 0}}' "$TEST_REGISTRY/$1:local${GUEST:-}" 2>/dev/null | grep @; }
