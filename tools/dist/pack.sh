#!/usr/bin/env bash
# Makes the archive of //:dist: pack.sh OUTPUT [KIND FROM NAME]...
# archive.bzl gives the arguments, and PREFIX, TORCH, CUDA, PATCHELF and WORKSPACE, the folder of
# recperf's sources.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

output=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ROOT=$scratch/recperf
mkdir -p "$ROOT"/{bin,lib/recperf,libexec}

# shellcheck source=tools/toolchain/env.sh
source "$WORKSPACE/tools/toolchain/env.sh"
# shellcheck source=tools/dist/libraries.sh
source "$WORKSPACE/tools/dist/libraries.sh"
# shellcheck source=tools/dist/licenses.sh
source "$WORKSPACE/tools/dist/licenses.sh"
# shellcheck source=tools/dist/launch.sh
source "$WORKSPACE/tools/dist/launch.sh"

add_file() {
  local mode=644
  [[ $2 != bin/* ]] || mode=755
  install -D -m $mode "$1" "$ROOT/$2"
}

# With the headers of ours that it includes. It names them relative to itself, so that either of
# include/ and include/recperf/ will do as the include path.
add_header() {
  local name up
  [[ ! -e $ROOT/include/recperf/$1 ]] || return 0
  add_file "$WORKSPACE/$1" "include/recperf/$1"
  up=$(realpath -ms --relative-to="/$(dirname "$1")" /)
  sed -i "s|^#include \"|&$up/|" "$ROOT/include/recperf/$1"
  sed -n 's/^#include "\(.*\)".*/\1/p' "$WORKSPACE/$1" | while read -r name; do add_header "$name"; done
}

add_public_header() {
  add_header "$1"
  echo "#include \"$1\"" >"$ROOT/include/recperf/${1##*/}"
}

# What the launcher of a program that needs libtorch prints without it.
add_help() {
  local flag
  for flag in help version; do
    (LD_LIBRARY_PATH=$TORCH/lib exec -a "recperf-$1" "$ROOT/libexec/$1" "--$flag") \
      >"$ROOT/libexec/$1.$flag"
  done
}

# add_launcher NAME COMMAND
add_launcher() {
  cat >"$ROOT/bin/recperf-$1" <<END
#!/usr/bin/env bash
source "\$(dirname "\$(readlink -f "\${BASH_SOURCE[0]}")")/../libexec/launch.sh" || exit 2
$2 "\$@"
END
  chmod 755 "$ROOT/bin/recperf-$1"
}

with_libtorch=()
while (($#)); do
  case $1 in
    file) add_file "$2" "$3" ;;
    header) add_header "$3" ;;
    public_header) add_public_header "$3" ;;
    library) add_library "$2" ;;
    plugin) add_plugin "$2" "$3" ;;
    compat) compat=$2 ;;
    program | test)
      add_program "$2" "$3"
      if needs "$2" '^lib(c10|torch|recperf)'; then
        add_launcher "$3" "recperf_run_with_libtorch $3"
        [[ $1 == test ]] || with_libtorch+=("$3")
      elif [[ $3 == profile ]]; then
        add_launcher "$3" recperf_run_profile
      else
        add_launcher "$3" "recperf_run $3"
      fi
      ;;
  esac
  shift 3
done
add_launcher libtorch recperf_print_libtorch
add_cxx_compat "$compat"
add_licenses
for name in "${with_libtorch[@]}"; do add_help "$name"; done
printf 'RECPERF_TORCH_VERSION=%s\nRECPERF_CUDA=%s\n' "$(recperf_libtorch_version "$TORCH")" "$CUDA" \
  >"$ROOT/libexec/built_for"

tar -C "$scratch" --sort=name --mtime=2026-01-01Z --owner=0 --group=0 --numeric-owner \
  --mode=u+w,go-w,a+rX -cf - recperf | gzip -n >"$output"
