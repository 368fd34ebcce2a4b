# shellcheck shell=bash
# Makes ELF files independent of the build environment. Needs PREFIX, PATCHELF and ROOT, the top of
# the archive.
#
#   lib/librecperf.so
#   lib/recperf/           what it and the programs link
#   lib/recperf/runtime/   libstdc++ and libgcc_s, for the programs alone

TOOLS=$PREFIX/bin/x86_64-conda-linux-gnu-
COMPAT=librecperf_cxx.so
PLUGINS=()
# The symbol versions that came after GCC 12.
NEW_VERSIONS='(GLIBCXX_3\.4\.(3[1-9]|[4-9][0-9])|CXXABI_1\.3\.(1[4-9]|[2-9][0-9]))'

# add_elf FROM TO RPATH STRIP_FLAG: copies a file, and whatever it needs from the environment.
add_elf() {
  local to=$2 name
  "${TOOLS}strip" "$4" -o "$to" "$1"
  chmod 755 "$to"
  "$PATCHELF" --force-rpath --set-rpath "$3" "$to"
  for name in $("$PATCHELF" --print-needed "$to"); do
    case $name in
      ld-linux* | libc.so* | libdl.so* | libm.so* | libpthread.so* | librt.so*) ;;
      libc10* | libtorch* | libgomp* | libomp* | librecperf*) ;;
      libstdc++* | libgcc_s*) bundle "$name" lib/recperf/runtime ;;
      *) bundle "$name" lib/recperf ;;
    esac
  done
}

bundle() {
  [[ ! -e $ROOT/$2/$1 ]] || return 0
  mkdir -p "$ROOT/$2"
  add_elf "$PREFIX/lib/$1" "$ROOT/$2/$1" "\$ORIGIN" --strip-unneeded
}

# Our own files keep their symbols, for profilers.
add_library() {
  add_elf "$1" "$ROOT/lib/librecperf.so" "\$ORIGIN/recperf" --strip-debug
  "$PATCHELF" --set-soname librecperf.so "$ROOT/lib/librecperf.so"
}

add_plugin() {
  local folder=$ROOT/${2%/*}
  mkdir -p "$folder"
  add_elf "$1" "$ROOT/$2" "\$ORIGIN/$(realpath --relative-to="$folder" "$ROOT/lib/recperf")" --strip-debug
  PLUGINS+=("$ROOT/$2")
}

add_program() {
  local lib="\$ORIGIN/../lib"
  add_elf "$1" "$ROOT/libexec/$2" "$lib/recperf/runtime:$lib/recperf:$lib" --strip-debug
}

needs() { grep -qE "$2" <<<"$("$PATCHELF" --print-needed "$1")"; }

symbols() { "${TOOLS}nm" --dynamic --just-symbols "$@" | sed 's/@@/@/'; }

# Declares all of libstdc++'s versions, and puts each newer symbol in its own.
version_script() {
  local all version
  all=$(symbols --defined-only "$PREFIX/lib/libstdc++.so.6")
  echo 'RECPERF_PRIVATE { local: *; };'
  grep -E '^(GLIBCXX|CXXABI)_[^@]*$' <<<"$all" | while read -r version; do
    echo "$version {"
    [[ ! $version =~ ^$NEW_VERSIONS$ ]] || sed -n "s/@$version\$/;/p" <<<"$all"
    echo '};'
  done
}

# Lets the libraries load into a process that has GCC 12's libstdc++. See cxx_compat.cc.
add_cxx_compat() {
  local compat=$ROOT/lib/recperf/$COMPAT scratch=$ROOT/../compat library missing
  version_script >"$scratch.map"
  "${TOOLS}g++" -shared -o "$scratch.so" -Wl,-soname,$COMPAT,--version-script="$scratch.map" \
    -Wl,--whole-archive "$1" -Wl,--no-whole-archive
  add_elf "$scratch.so" "$compat" "\$ORIGIN" --strip-unneeded
  for library in "$ROOT"/lib/*.so "$ROOT"/lib/recperf/*.so* "${PLUGINS[@]}"; do
    missing=$(symbols --undefined-only "$library" | grep -E "@$NEW_VERSIONS\$" |
      grep -vxFf <(symbols --defined-only "$compat")) || true
    [[ -z $missing ]] || recperf_die "${library##*/} would not load beside GCC 12's libstdc++." \
      "Define these in tools/dist/cxx_compat.cc: $missing"
    [[ $library == "$compat" ]] || "$PATCHELF" --replace-needed libstdc++.so.6 $COMPAT "$library"
  done
}
