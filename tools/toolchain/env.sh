# shellcheck shell=bash
# Creates the pinned conda-forge environments. Source this file, then call `recperf_env NAME`.

RECPERF_PINS="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/pins"

recperf_die() {
  printf 'recperf: %s\n' "$*" >&2
  exit 2
}

recperf_cache() {
  [[ -n ${XDG_CACHE_HOME:-} || -n ${HOME:-} ]] ||
    recperf_die "set HOME or XDG_CACHE_HOME: the toolchain is kept in the user's cache folder."
  local cache=${XDG_CACHE_HOME:-$HOME/.cache}/recperf
  [[ $cache == /* && $cache != *[[:space:],:]* ]] ||
    recperf_die "the compiler cannot live in '$cache'. Set XDG_CACHE_HOME to an absolute path" \
      "without spaces, commas or colons."
  printf '%s\n' "$cache"
}

# Refuses a system that the pinned packages cannot run on.
recperf_check_system() {
  local system libc tool
  system=$(uname -sm)
  [[ $system == "Linux x86_64" ]] ||
    recperf_die "this system is $system; recperf needs Linux on x86-64."
  libc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || libc="a C library other than glibc"
  if [[ ! $libc =~ ^glibc\ 2\.([0-9]+) ]] || ((BASH_REMATCH[1] < 34)); then
    recperf_die "this system has $libc; recperf needs glibc 2.34 or later" \
      "(Debian 12, Ubuntu 22.04, RHEL 9)."
  fi
  for tool in flock:util-linux sha256sum:coreutils; do
    command -v "${tool%:*}" >/dev/null ||
      recperf_die "${tool%:*} is missing. Install your distribution's ${tool#*:} package."
  done
}

recperf_installer() {
  local tool
  # `micromamba shell init` and `conda init` define functions, which scripts do not inherit.
  for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    [[ -n $tool ]] && command -v "$tool" && return
  done
  recperf_die "micromamba, mamba or conda is needed to fetch the toolchain, and none is on PATH." \
    "Install micromamba (https://mamba.readthedocs.io) and run this command again."
}

# Prints the folder where the installer left the licence files of the package with this record.
recperf_cached_licenses() {
  local field
  field=$(grep -m1 -o '"extracted_package_dir": *"[^"]*' "$1") && echo "${field##*\"}/info/licenses"
}

# //:dist ships these files, and users empty their installer's cache.
recperf_keep_licenses() {
  local record folder
  for record in "$1"/conda-meta/*.json; do
    if [[ -e $record ]] && folder=$(recperf_cached_licenses "$record") && [[ -d $folder ]]; then
      mkdir -p "$1/licenses" && cp -RL "$folder" "$1/licenses/${record##*/}.d"
    fi
  done
}

recperf_create_env() {
  local name=$1 prefix=$2 installer line free_kib pins=() flags=()
  installer=$(recperf_installer) || exit
  while read -r line; do
    case $line in
      '' | '#'*) ;;
      -*) flags+=("$line") ;;
      *) pins+=("$line") ;;
    esac
  done <"$RECPERF_PINS/$name.txt"

  mkdir -p "${prefix%/*}" || recperf_die "cannot write to ${prefix%/*}. Set XDG_CACHE_HOME."
  exec 9>"$prefix.lock"
  if ! flock --nonblock 9; then
    echo "recperf: waiting for another command that is creating the $name environment" >&2
    flock 9
  fi
  [[ ! -e $prefix/.complete ]] || return 0

  free_kib=$(df -Pk "${prefix%/*}" | { read -r _ && read -r _ _ _ free _ && echo "$free"; })
  ((free_kib >= 6 * 1024 * 1024)) ||
    recperf_die "${prefix%/*} has under 6 GiB free. Free some space or set XDG_CACHE_HOME."

  echo "recperf: creating the $name environment in $prefix (first use only)" >&2
  # Environments cannot be moved, so a marker, not a rename, tells a whole one from a cut-off one.
  rm -rf "$prefix"
  # The CUDA packages refuse a host with an older driver, though compiling needs no driver at all.
  # With --quiet, micromamba would keep even its errors to itself.
  if ! CONDA_OVERRIDE_CUDA='' "$installer" create --yes --prefix "$prefix" --override-channels \
    --channel conda-forge "${flags[@]}" "${pins[@]}" >"$prefix.log" 2>&1 </dev/null; then
    printf '%s\n' "$(<"$prefix.log")" >&2
    recperf_die "$installer could not create the $name environment. Its log is above, and in" \
      "$prefix.log. Running this command again starts over."
  fi
  recperf_keep_licenses "$prefix"
  touch "$prefix/.complete"
}

# Prints the folder of the environment in pins/NAME.txt, creating it first if need be.
recperf_env() {
  local name=$1 cache key prefix
  cache=$(recperf_cache) || exit
  key=$(grep -v '^#' "$RECPERF_PINS/$name.txt" | sha256sum)
  prefix=$cache/envs/$name-${key:0:12}
  [[ -e $prefix/.complete ]] || (recperf_create_env "$name" "$prefix") || exit
  printf '%s\n' "$prefix"
}
