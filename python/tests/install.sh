#!/usr/bin/env bash
# Builds the packages into the folder $1. Then it installs the wheel, and this repository's last commit by its git URL, each into
# a fresh environment outside the checkout, and runs the package's tests there.
set -euo pipefail
mkdir -p "$1"
dist="$(realpath "$1")"
root="$(realpath "$(dirname "$0")/../..")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
# Both builds share their dependencies.
export CARGO_TARGET_DIR="$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")"
unset PYTHONPATH
cd "$work"
cp -r "$root/python/tests" tests

try() {
    "$1/bin/pip" install --quiet "$2"
    # Apart, since pip 23 takes no extra beside a git URL that has no host.
    "$1/bin/pip" install --quiet "mcnoc[test]"
    "$1/bin/pytest" -p no:cacheprovider -q -rs tests
}

"${PYTHON:-python3}" -m venv wheel
"$root/python/build.sh" built
cp built/* "$dist"
try wheel built/*-abi3-manylinux*.whl

"${PYTHON:-python3}" -m venv git
try git "git+file://$root"
