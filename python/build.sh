#!/usr/bin/env bash
# Writes the source distribution into the folder $1, and the wheel that it builds. On Linux, maturin checks the wheel and
# gives it the oldest manylinux tag that this machine's C library allows.
set -euo pipefail
mkdir -p "$1"
dist="$(realpath "$1")"
root="$(realpath "$(dirname "$0")/..")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$root/target}"
[[ $CARGO_TARGET_DIR == /* ]] || CARGO_TARGET_DIR="$PWD/$CARGO_TARGET_DIR"
unset PYTHONPATH

"${PYTHON:-python3}" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet 'maturin>=1.9.4,<2'
(cd "$root" && "$work/tools/bin/maturin" sdist --out "$work/built")
tar -xzmf "$work"/built/*.tar.gz -C "$work"
(cd "$work"/mcnoc-* && "$work/tools/bin/maturin" build --release --interpreter "$work/tools/bin/python" --out "$work/built")
cp "$work"/built/* "$dist"
