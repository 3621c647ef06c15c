"""The pre-commit hook, run by pre-commit itself in a new repository."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, TESTS, cli

ENV = "name: robot\nenv: {kind: gymnasium, id: Pendulum-v1}\n"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A fragment, a spec that extends it, six that stand alone, and a generated package."""
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    hook |= {"language": "system", "additional_dependencies": []}  # nothing is downloaded; tests/lite.sh installs it
    config = {"repos": [{"repo": "local", "hooks": [hook]}]}
    shutil.copytree(TESTS / "samples/v1/toy_env", tmp_path / "work/specs/toy_env")
    monkeypatch.chdir(tmp_path / "work")
    for name in [name for name in os.environ if name.startswith("GIT_")]:  # the tests may run in a hook themselves
        monkeypatch.delenv(name)
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    files = {f"specs/s{index}.yaml": "version: 1\n" + ENV for index in range(6)} | {
        ".pre-commit-config.yaml": json.dumps(config),
        "specs/base.yaml": "version: 1\nepisode: {length: 5}",
        "specs/robot.yaml": "extends: base.yaml\n" + ENV,
    }
    for name, text in files.items():
        Path(name).write_text(text)
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "add", "."], check=True)


def pre_commit(*arguments):
    command = [sys.executable, "-m", "pre_commit", "run", "--verbose", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_the_hook_runs_once_and_passes_over_generated_json(repository):
    done = pre_commit("--all-files")
    assert (done.returncode, "8 specs, 0 errors" in done.stdout) == (0, True), done.stdout


@pytest.mark.slow
def test_the_hook_judges_a_changed_fragment_through_the_specs_that_extend_it(repository):
    assert pre_commit("--files", "specs/base.yaml").returncode == 0
    Path("specs/base.yaml").write_text("version: 1\nepisode: {lenght: 5}")
    done = pre_commit("--files", "specs/base.yaml")
    assert (done.returncode, "did you mean 'length'" in done.stdout, "1 error," in done.stdout) == (1, True, True)


def test_a_change_to_a_sound_base_that_breaks_a_distant_child_is_found(repository):
    Path("far.json").write_text('{"extends": "specs/robot.yaml", "eval": {"v": {"extends": "gone"}}}')
    result = cli("validate", "--changed", "specs/base.yaml")
    assert (result.exit_code, result.stdout.startswith("far.json:1")) == (1, True)


def test_a_json_spec_with_a_syntax_error_does_not_pass_as_other_json(repository):
    assert cli("validate", "--changed", "specs/toy_env/layout.json").exit_code == 0
    Path("specs/cut.json").write_text('{"version": 1, "name": "x", "env": {"kind": ')
    assert [cli("validate", *arguments).exit_code for arguments in (["--changed", "specs/cut.json"], ["specs"])] == [
        1,
        1,
    ]
