#!/usr/bin/env bash
# Packs all that proves a GPU into FOLDER/mcnoc-gpu.tar.xz. `make gpu-bundle` gives it FOLDER and the flags of cargo.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
archive=$(realpath -m "$1")/mcnoc-gpu.tar.xz
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/mcnoc-gpu
mkdir -p "$bundle/bin/deps" "$bundle/tests" "$(dirname "$archive")"

cd "$root"
built() {
    "${CARGO:-cargo}" "$@" --message-format json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}
built build "$@" >"$work/binaries"
built test "$@" --no-run --lib --test gpu >"$work/tests"
while read -r binary; do install -s "$binary" "$bundle/bin"; done <"$work/binaries"
# The tests look for the binaries in the folder above their own.
install -s "$(grep -E '/mcnoc_model-[0-9a-f]+$' "$work/tests")" "$bundle/bin/deps/model-tests"
install -s "$(grep -E '/gpu-[0-9a-f]+$' "$work/tests")" "$bundle/bin/deps/pipeline-tests"
cp -r --parents bench pipeline/vision/tests/fixtures trainer/model/tests/fixtures "$bundle"
cp tests/bundle/run.sh "$bundle"

# The binaries share much code, which one large dictionary stores once.
tar -C "$work" -cf - mcnoc-gpu | xz --x86 --lzma2=preset=6,dict=256MiB >"$archive"
bytes=$(stat -c %s "$archive")
echo "$archive: $((bytes >> 20)) MiB. On the other machine: tar -xf mcnoc-gpu.tar.xz && mcnoc-gpu/run.sh"
((bytes < 64 << 20)) || { echo "error: it is not under 64 MiB" >&2; exit 1; }
