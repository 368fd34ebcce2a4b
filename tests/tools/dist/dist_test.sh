#!/usr/bin/env bash
# Unpacks //:dist in a folder with a space in its name, and uses it with an empty environment.
set -euo pipefail
# shellcheck source=tests/support/expect.sh
source tests/support/expect.sh

(($(stat -Lc %s recperf.tar.gz) < 40 * 1024 * 1024)) || fail "the archive has 40 MiB or more"
home="$TEST_TMPDIR/else where"
mocks=$TEST_TMPDIR/mocks
mkdir "$home" "$mocks"
tar -xf recperf.tar.gz -C "$home" --strip-components=1
cd "$TEST_TMPDIR"
# shellcheck source=/dev/null
source "$home/libexec/built_for"

mock() {
  printf '#!/bin/sh\n%s\n' "$2" >"$mocks/$1"
  chmod +x "$mocks/$1"
}
mock python3 'exit 1'
mock nvidia-smi 'exit 1'
# with LIBTORCH NAME ARGUMENTS...
with() {
  env -i PATH="$mocks:/usr/bin:/bin" HOME="$PWD" TMPDIR="$PWD" CUDA_VISIBLE_DEVICES=9999 \
    LIBTORCH_ROOT="$1" "$home/bin/recperf-$2" "${@:3}"
}
run() { with "$TORCH" "$@"; }

# Nothing is looked for outside the archive, and all that is bundled has its licence.
readelf=$PREFIX/bin/x86_64-conda-linux-gnu-readelf
paths=$(find "$home/lib" "$home/libexec" -type f -executable -exec "$readelf" -d {} + | grep -E 'PATH|NEEDED')
expect 1 '^0$' grep -cE '(\[|:)/' <<<"$paths"
for package in rocksdb benchmark gtest libstdcxx cuda-cudart; do
  [[ -n $(find "$home/licenses/$package"-* -type f -size +0) ]] || fail "$package has no licence"
done

# Beside the libraries, the programs take from libtorch's folder only what libtorch itself loads.
loaded=$(LD_LIBRARY_PATH=$TORCH/lib LD_TRACE_LOADED_OBJECTS=1 "$home/libexec/suite")
for library in librecperf.so librocksdb libhwy libbenchmark libstdc++; do
  expect 0 'else where' grep -F "$library" <<<"$loaded"
done

rows=(--benchmark_filter='merge/many_small|keyed/add/' --benchmark_min_time=2x)
expect 0 'merge/many_small' run suite "${rows[@]}" --benchmark_out=run.json
for family in all_to_one ssd_tbe wrappers; do
  expect 0 manual_time run "$family" --benchmark_list_tests
done
printf 'user,item\n1,2\n' >log.csv
expect 0 '"unique_ids"' with '' trace log.csv --json
with '' report run.json -o report.html
expect 0 many_small cat report.html
expect 0 '^PASS: 1 ' run ab --budget 100000 --threshold 100000 --benchmark_filter=merge/many_small \
  "$home"/bin/recperf-{suite,all_to_one}
expect 0 '^wrappers/keyed/add$' run profile --benchmark_list_tests
expect 2 'no benchmark matches' run profile --binary "$home/bin/recperf-all_to_one" --benchmark_filter=keyed/

# A missing or different libtorch.
for launcher in "$home"/bin/recperf-*; do
  name=${launcher##*/recperf-}
  [[ $name != *_test ]] || continue
  expect 0 '^Example:' with '' "$name" --help
  expect 0 '^recperf [0-9]+\.[0-9]+\.[0-9]+$' with '' "$name" --version
done
help=$(with '' suite -h)
[[ $help == "$(LD_LIBRARY_PATH=$TORCH/lib exec -a recperf-suite "$home/libexec/suite" --help)" ]] ||
  fail "the stored help is not the program's"
expect 1 '^0$' grep -cE '\[-1\]|\{false\}|//' <<<"$help"
for word in --no-stoc --ssd-prefix --requests_data_file '\[50M\]' bag_size; do
  expect 0 "$word" cat <<<"$help"
done
expect 2 'LIBTORCH_ROOT is not set' with '' suite
expect 2 "pip install torch==$RECPERF_TORCH_VERSION" with /nowhere suite
mkdir -p other/lib other/include/torch/headeronly
touch other/lib/libtorch_{cpu,cuda}.so
echo '#define TORCH_VERSION "2.3.1"' >other/include/torch/headeronly/version.h
expect 2 'holds libtorch 2.3.1' with other suite
echo "#define TORCH_VERSION \"$RECPERF_TORCH_VERSION\"" >other/include/torch/headeronly/version.h
expect 2 'does not load' with other gpu-check
mkdir -p conda-package/lib
ln -s "$TORCH/lib/libtorch_cpu.so" conda-package/lib
expect 0 "^$TORCH\$" with conda-package libtorch
mock python3 "echo $TORCH"
expect 0 "^$TORCH\$" with '' libtorch

# The GPU script, with any real GPU hidden.
check=(gpu-check --benchmark_filter='merge/many_small|keyed/add/manual|gpus:2/rank:1')
run "${check[@]}" --out rehearsal
for line in '^REHEARSAL' '^gather_gpu_test +ok.* 0 passed, [1-9][0-9]* skipped' '^passed in' \
  '^gpu-between-gpus +ok.* 0 measured, 1 skipped' '^gpu-gather +ok.* 0 measured, 1 skipped' \
  '^cpu +ok.* 2 measured, 0 skipped'; do
  expect 0 "$line" cat rehearsal/summary.txt
done
[[ $(tar -xOf rehearsal/results.tar.gz summary.txt) == "$(<rehearsal/summary.txt)" ]] ||
  fail "the tar file lacks the whole summary"
expect 0 '^cpu.json$' tar -tf rehearsal/results.tar.gz
expect 2 'no GPU' run kernel_bench
expect 2 'not a new or empty folder' run gpu-check --out rehearsal
expect 2 'no benchmark matches' run gpu-check --benchmark_filter=nothing
expect 0 '^gpu-between-gpus +ok' run gpu-check --benchmark_filter=gpus:2/rank:1 --out between
expect 0 '^gpu-ssd_tbe +ok' run gpu-check --benchmark_filter=flush/store:direct/scale:0.25 --out scaled
expect 2 'no benchmark matches.*scale:0.25' run gpu-check --benchmark_filter=flush/store:direct/manual --out none
mock nvidia-smi 'echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18'
expect 1 'a GPU that cannot be used' run "${check[@]}" --out mismatch
mock nvidia-smi 'echo "Some GPU, 535.104.05"'
expect 1 'driver is 535; it needs 580' run "${check[@]}"
mock nvidia-smi 'exit 1'
printf '#!/bin/sh\nexit 1\n' >"$home/bin/recperf-gather_gpu_test"
expect 1 '^gather_gpu_test +FAILED' run gpu-check --benchmark_filter=keyed/add/ --out broken
expect 0 keyed/add cat broken/cpu.json

# A stand-in for the suite, on which the second of five headline benchmarks crashes, and the third faults.
mv "$home/bin/recperf-suite" "$home/bin/real-suite"
cat >"$home/bin/recperf-suite" <<'END'
#!/usr/bin/env bash
case $* in
  *gpu-headlines-gather.json*) echo '"run_name"' >"${1#*=}" && kill -SEGV $$ ;;
  *gpu-headlines-gather-2.json*)
    printf '"run_name"\n"error_message": "%s"\n' "an illegal memory access"{,,} >"${1#*=}" && exit 1 ;;
esac
exec "${0%/*}/real-suite" "$@"
END
chmod +x "$home/bin/recperf-suite"
mock compute-sanitizer "echo \"\$2\" >>$PWD/tools-used"
expect 1 'lost: gather/all_to_one/many_small/rank:1/' \
  run gpu-check --benchmark_filter='many_small/rank:[0-4]' --out crash
expect 0 'lost: gather/all_to_one/many_small/rank:2/' cat crash/summary.txt
expect 0 'many_small/rank:3' tar -xOf crash/results.tar.gz gpu-headlines-gather-3.json
expect 0 ' smoke-.* gpu-headlines-gather .* tbe_gpu_test memcheck-.* racecheck-.* nccl .*cpu' \
  xargs <<<"$(cut -d' ' -f1 crash/summary.txt)"
expect 0 '^memcheck racecheck$' xargs <<<"$(uniq tools-used)"
[[ -e $home/libexec/python/bench/distributed/gather.py && -d $home/libexec/python/lib/python/recperf/bench ]] ||
  fail "the script that tries NCCL is missing"

# The public headers need nothing but each other and libtorch's. Preprocessing shows that.
included() {
  "$PREFIX/bin/x86_64-conda-linux-gnu-g++" -std=c++20 -MM -I"$1" -isystem "$TORCH/include" \
    -isystem "$TORCH/include/torch/csrc/api/include" all.cc
}
find "$home/include/recperf" -maxdepth 1 -name '*.h' -printf '#include <recperf/%P>\n' >all.cc
needed=$(included "$home/include")
expect 0 'lib/tbe/ssd_tbe.h' cat <<<"$needed"
[[ $(grep -oE 'kernels/[^ ]*' <<<"$needed" | sort -u) == kernels/tbe_kinds.h ]] ||
  fail "a public header includes more of the kernels than their enumerations: $needed"
sed 's/.*/#include "&"/' "$TEST_SRCDIR/$TEST_WORKSPACE/tests/tools/dist/released_headers.txt" >all.cc
expect 0 'lib/checkpoint/checkpoint.h' included "$home/include/recperf"
if grep -rhE '^#include <' "$home/include" | grep -E '<(format>|[^>]*[./])' |
  grep -vE '<(ATen|c10|torch)/'; then
  fail "a public header includes these, which GCC 12 or a user's machine may lack"
fi
