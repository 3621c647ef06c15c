#!/bin/sh
# Runs the tests away from the checkout, with each library at the lower bound that pyproject.toml gives it.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

lower_bounds() {
    grep -oE '"[a-zA-Z0-9_-]+(\[[a-z]+\])?>=[0-9.]+"' | sed -E 's/"//g; s/\[.*\]//; s/>=/==/'
}
grep -vE '^(requires|play) ' "$root/pyproject.toml" | lower_bounds > "$work/lowest.txt"
grep -E '^torch==' "$root/constraints.txt" >> "$work/lowest.txt"

"${PYTHON:-python3}" -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --no-compile --constraint "$work/lowest.txt" torch \
    "$root[dev,gymnax,jumanji,onnx,pgx,playground,rllib,rsl-rl,sb3,warp]"
cd "$root"
cp -r README.md CONTRIBUTING.md docs envspec examples pyproject.toml schemas templates tests "$work"
cd "$work"
pytest="venv/bin/python -m pytest --numprocesses 2 --dist worksteal"
# The hook's test needs the git repository, and the manual's tests need the extra `play`.
$pytest -m "not wheel and not all_envs" --ignore tests/cli/test_hook.py --ignore tests/test_docs.py --ignore tests/play "$@"

# That extra needs a newer MuJoCo, so it comes last. pip breaks MuJoCo if it upgrades it from 3 to 4 in place.
venv/bin/pip uninstall --quiet --yes mujoco
grep '^play ' pyproject.toml | lower_bounds > lowest_for_play.txt
venv/bin/pip install --quiet --no-compile --constraint lowest_for_play.txt "$root[play,warp]"
$pytest -m "not wheel and not all_envs" tests/play "$@"
