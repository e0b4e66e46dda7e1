# shellcheck shell=bash
# Shared by the scripts that set up a test rig in a folder: source it with their arguments. Sets $dir and $scratch.
set -euo pipefail

fail() { echo "${0##*/}: $*" >&2; exit 2; }
[[ $# -eq 1 && -n $1 && $1 != -* ]] || fail "usage: ${0##*/} DIR"
command -v micromamba >/dev/null || fail "micromamba is not on PATH"
dir=$(realpath -m -- "$1")
[[ $dir != *[:\;]* ]] || fail "DIR goes into search paths, so it cannot contain a colon or a semicolon"
mkdir -p "$dir"
# Two test sessions may want the same rig at once.
exec 9>"$dir/.lock"
flock 9
scratch=$(mktemp -d "$dir/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# need_debian PACKAGE...: install those that are missing, which takes root.
need_debian() {
  [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) -lt $# ]] || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# conda_forge PLATFORM PREFIX SPEC...: keeps no package cache, and registers no environment.
conda_forge() {
  MAMBA_ROOT_PREFIX=$scratch/mamba CONDA_PKGS_DIRS=$scratch/mamba/pkgs XDG_CACHE_HOME=$scratch/cache \
    MAMBA_REGISTER_ENVS=false micromamba create --yes --override-channels --channel conda-forge \
    --platform "$1" --prefix "$2" "${@:3}" >conda.log || fail "cannot install ${*:3} for $1: $(<conda.log)"
}

# step NAME: run make_NAME, which fills $dir/NAME, unless an earlier run finished it.
step() {
  local folder=$dir/$1
  [[ ! -e $folder/.done ]] || return 0
  [[ ! -e $folder || -e $folder.partial ]] || fail "$folder is not this script's, so it stays as it is"
  echo "making $folder"
  touch "$folder.partial"
  rm -rf "$folder"
  "make_$1"
  mv "$folder.partial" "$folder/.done"
}
