#!/bin/sh
# Installs envspec from a wheel and from a git URL, and runs the steps of both demos with each, away from the checkout.
# The git URL gives the last commit, without changes that are not committed.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/venv"
pip="$work/venv/bin/pip"
"$pip" wheel --quiet --no-deps --wheel-dir "$work" "$root"
"$pip" install --quiet --no-compile --constraint "$root/constraints.txt" torch
cp -r "$root/examples" "$work"

for source in "file://$(echo "$work"/envspec-*.whl)" "git+file://localhost$root"; do
    "$pip" install --quiet --no-compile --constraint "$root/constraints.txt" "envspec[onnx,rsl-rl] @ $source"
    make --directory "$work" --file "$root/Makefile" --old-file .venv/base --old-file .venv/walk demo walk \
        BIN=venv/bin WALK_OPTIONS="--steps 60000"
    "$pip" uninstall --quiet --yes envspec
    rm -r "$work/out"
done
