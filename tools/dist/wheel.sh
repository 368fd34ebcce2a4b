#!/usr/bin/env bash
# Makes //:wheel: wheel.sh OUTPUT WHEEL_PROGRAM ARCHIVE README PYTHON_FILE...
# The archive's tree becomes recperf/native.
set -euo pipefail

output=$1 wheel=$2 archive=$3 readme=$4
IFS=- read -r _ version tag <<<"$(basename "$output" .whl)"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
package=$scratch/tree/recperf
about=$package-$version.dist-info

for file in "${@:5}"; do install -D -m 644 "$file" "$package/${file##*lib/python/recperf/}"; done
if ! grep -qxF "__version__ = \"$version\"" "$package/__init__.py"; then
  echo "recperf/__init__.py has another version than $version, which BUILD.bazel gives the wheel" >&2
  exit 1
fi
mkdir -p "$package/native" "$about/licenses"
tar -xf "$archive" -C "$package/native" --strip-components=1
cp "$package/native/LICENSE" "$about/licenses"
# shellcheck source=/dev/null
source "$package/native/libexec/built_for"

cat - "$readme" >"$about/METADATA" <<END
Metadata-Version: 2.4
Name: recperf
Version: $version
Summary: Embedding tables on SSD for TorchRec, and benchmarks of recommender systems' hot paths
License-Expression: Apache-2.0
License-File: LICENSE
Requires-Python: >=3.10
Requires-Dist: torch==$RECPERF_TORCH_VERSION
Provides-Extra: torchrec
Requires-Dist: torchrec; extra == "torchrec"
Provides-Extra: parquet
Requires-Dist: pyarrow>=15; extra == "parquet"
Description-Content-Type: text/markdown

END
printf '%s\n' "Wheel-Version: 1.0" "Generator: recperf" "Root-Is-Purelib: false" "Tag: $tag" >"$about/WHEEL"
{
  echo "[console_scripts]"
  printf '%s = recperf.command:main\n' recperf recperf-{suite,all_to_one,ssd_tbe,wrappers,peers}
} >"$about/entry_points.txt"

SOURCE_DATE_EPOCH=$(date -d 2026-01-01Z +%s) "$wheel" pack --dest-dir "$scratch" "$scratch/tree" >/dev/null
mv "$scratch/${output##*/}" "$output"
