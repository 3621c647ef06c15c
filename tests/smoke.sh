#!/bin/sh
# Installs the built wheel, without constraints, and runs the tests marked `smoke` away from the checkout.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/venv"
"$work/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$root"
"$work/venv/bin/pip" install --quiet --no-compile "$(echo "$work"/envspec-*.whl)[playground]" pytest pytest-xdist hypothesis jsonschema pre-commit
cp -r "$root/tests" "$root/examples" "$root/pyproject.toml" "$work"
cd "$work"
venv/bin/pip list 2> /dev/null | grep -E '^(jax|mujoco|brax|gymnasium) '

PATH="$work/venv/bin:$PATH" sh "$root/tests/lite.sh"

# The lowest pydantic that the package allows must give the same schema, and read the examples.
lowest=$(sed -n 's/.*"pydantic>=\([0-9.]*\)".*/\1/p' pyproject.toml)
venv/bin/pip install --quiet --no-compile --target lowest "pydantic==$lowest"
PYTHONPATH=lowest venv/bin/python -c "import pydantic; assert pydantic.VERSION == '$lowest', pydantic.VERSION"
PYTHONPATH=lowest venv/bin/envspec schema | cmp - "$root/schemas/envspec.schema.json"
PYTHONPATH=lowest venv/bin/envspec validate --strict examples

venv/bin/python -m pytest --numprocesses 2 --dist worksteal -m "smoke or wheel" tests/adapters/test_brax.py tests/cli/test_commands.py \
    tests/engines/test_host_engine.py tests/engines/test_jax_engine.py tests/compat/test_private_names.py "$@"
