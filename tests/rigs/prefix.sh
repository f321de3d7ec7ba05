# shellcheck shell=bash disable=SC2034
# Where the programs from conda-forge live: outside the checkout, so that every checkout shares them.
rig_prefix=${KEYWEIR_RIG_PREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/keyweir/rigs}

# The cache lives there too, because Go's standard library takes half a minute to compile.
go_from_rigs() {
  GOCACHE=$rig_prefix/go-cache GOTOOLCHAIN=local CGO_ENABLED=0 go "$@"
}
