"""What the commands and the public names say where only envspec-lite's libraries are. tests/lite.sh installs it."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from helpers import EXAMPLES, ROOT, cli, python

import envspec
from envspec.cli.commands import app
from envspec.libraries import LIBRARIES

SPEC = str(EXAMPLES / "cartpole.yaml")
LACKING = sorted(LIBRARIES - {"pydantic", "typer", "yaml"})
ADVICE = r"this needs \w+, which is not installed; .*: pip install \. in a clone of its repository"
COMMANDS = {
    "init": ["gymnasium", "CartPole-v1"],
    "validate": [SPEC],
    "build": [SPEC, "--check"],
    "check": [SPEC],
    "show": [SPEC],
    "diff": [SPEC, SPEC],
    "train": [SPEC],
    "play": [SPEC],
    "fit": [ROOT / "tests/support/logged.yaml", "log.csv", "--out", "fitted.yaml"],
    "eval": [SPEC, "--policy", "random"],
    "replay": [SPEC, "--policy", "random"],
    "export": [SPEC, "--policy", "policy.zip"],
    "schema": [],
}


def without(libraries):
    return f"import sys; sys.modules.update(dict.fromkeys({libraries}))\n"


def run(libraries, *arguments, cwd=None):
    code = without(libraries) + "from envspec.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=cwd)


def test_the_libraries_are_those_of_a_plain_install():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", line)[0] for line in required} - {"mujoco-mjx"}  # which is a part of `mujoco`
    modules = {"pillow": "PIL", "pycollada": "collada", "pyyaml": "yaml"}
    assert {modules.get(name, name) for name in names} == LIBRARIES


@pytest.mark.parametrize("command", [each.name or each.callback.__name__ for each in app.registered_commands])
def test_a_command_runs_or_says_in_one_line_what_to_install(command, tmp_path):
    done = run(LACKING, command, *COMMANDS[command], cwd=tmp_path)
    if command in ("validate", "schema"):
        assert (done.returncode, done.stderr) == (0, "")
    else:
        assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, "", [])
        assert re.fullmatch(f"error: {ADVICE}\n", done.stderr)


@pytest.mark.parametrize(
    ("library", "arguments"),
    [("typer", ["--help"]), ("pydantic", ["validate", SPEC]), ("jax", ["show", str(EXAMPLES / "pendulum.yaml")])],
)
def test_any_one_library_may_be_the_missing_one(library, arguments):
    stderr = run([library], *arguments).stderr
    assert re.fullmatch(f"error: {ADVICE}\n", stderr)
    assert f"needs {library}," in stderr


def test_a_public_name_is_there_or_says_what_to_install():
    modules = ["tasks", "lock", *(f"adapters.{name}" for name in ("gymnasium", "brax", "sb3", "rsl_rl", "rllib"))]
    statements = [f"from envspec import {name}" for name in envspec.__all__]
    statements += [f"import envspec.{name}" for name in modules]
    code = f"""
import json, envspec
messages = {{}}
for statement in {statements}:
    try:
        exec(statement)
    except envspec.EnvspecError as error:
        messages[statement.split()[-1]] = str(error)
print(json.dumps(messages))
"""
    messages = json.loads(python(without([*LACKING, "torch", "ray", "rsl_rl", "stable_baselines3"]) + code))
    assert {statement.split()[-1] for statement in statements} - messages.keys() == {
        "EnvspecError",
        "Policy",
        "SpecError",
    }
    assert all("pip install " in message for message in messages.values())


def test_a_program_can_still_catch_the_failed_import():
    python(without(["numpy"]) + "try: from envspec import load\nexcept ImportError as e: assert e.name == 'numpy'")


def test_a_users_module_that_fails_to_import_is_not_taken_for_that(tmp_path, monkeypatch):
    (tmp_path / "own_env.py").write_text("import matplotlib")
    (tmp_path / "spec.yaml").write_text("version: 1\nname: x\nenv: {kind: gymnasium, factory: 'own_env:make'}")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    stderr = cli("show", tmp_path / "spec.yaml").stderr
    assert ("own_env.py:1" in stderr, "pip install" in stderr) == (True, False)
