#!/bin/sh
# Runs the garage tests in a venv of their own, as garage's declared dependencies cannot be installed with envspec's.
# Arguments go to pytest. PYTHON names the interpreter that makes the venv; the pins are for 3.11.
set -eu
cd "$(dirname "$0")/../.."
venv=.venv-garage
requirements=tests/garage/requirements.txt

# The copy is made last, so an install that was cut short, or has other pins, is done again.
if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    "${PYTHON:-python3}" -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --no-deps --no-compile -r "$requirements"
    "$venv/bin/pip" install --quiet --no-deps -e .
    cp "$requirements" "$venv/requirements.txt"
fi

# The file is named, because the project's pytest settings ignore this folder.
exec "$venv/bin/python" -m pytest --confcutdir=tests/garage tests/garage/test_garage.py "$@"
