"""A generated package runs what was built, and says so when the spec beside it has changed."""

import os
import shutil
import warnings

import pytest
from helpers import TESTS, cli

from envspec.lock import Lock

BASE = "version: 1\nname: pole\nenv: {kind: gymnasium, id: CartPole-v1}\nepisode: {length: 7}\n"


def imported(package):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lock = Lock(str(package / "__init__.py"))
    return lock, " ".join(str(each.message) for each in caught)


@pytest.fixture
def spec(tmp_path):
    (path := tmp_path / "any_name.yaml").write_text(BASE)
    assert cli("build", path).exit_code == 0
    return path


def test_a_changed_spec_gives_a_warning_and_the_package_runs_what_was_built(spec):
    spec.write_text(BASE.replace("7", "9"))
    lock, warning = imported(spec.parent / "pole_env")
    assert f"{spec} differs in episode.length" in warning and "envspec build" in warning
    env = lock.pipeline.make_train()
    env.reset(seed=0)
    assert [env.step([step % 2])[3][0] for step in range(7)] == [False] * 6 + [True]
    assert cli("build", spec).exit_code == 0
    assert imported(spec.parent / "pole_env")[1] == ""


@pytest.mark.parametrize("text", [BASE + "episod: 3", BASE + "  [broken"], ids=["unknown key", "syntax"])
def test_a_spec_that_has_become_invalid_gives_a_warning(spec, text):
    spec.write_text(text)
    assert "has mistakes" in imported(spec.parent / "pole_env")[1]


def test_comments_the_order_of_keys_and_other_specs_give_none(spec):
    spec.write_text("# a comment\n" + "\n".join(reversed(BASE.splitlines())))
    spec.with_name("longer.yaml").write_text("extends: any_name.yaml\nepisode: {length: 99}")
    assert imported(spec.parent / "pole_env")[1] == ""
    assert cli("build", spec, "--set", "name=renamed").exit_code == 0
    assert imported(spec.parent / "renamed_env")[1] == ""
    spec.write_text(BASE.replace("pole", "pole_2").replace("7", "9"))
    assert imported(spec.parent / "pole_env")[1] == ""


def test_a_change_in_an_extended_file_counts_unless_the_build_overrode_it(tmp_path):
    (base := tmp_path / "base.yaml").write_text(BASE)
    (folder := tmp_path / "project").mkdir()
    (child := folder / "child.yaml").write_text("extends: ../base.yaml")
    assert cli("build", child, "--set", "episode.length=3").exit_code == 0
    base.write_text(BASE.replace("7", "9"))
    assert imported(folder / "pole_env")[1] == ""
    base.write_text(BASE.replace("v1", "v0"))
    assert "differs in env.id" in imported(folder / "pole_env")[1]


@pytest.mark.parametrize(("release", "name"), [("v1/task", "task"), ("v0.2", "arm")])
def test_a_package_that_was_built_on_mujoco_3_is_current_until_its_spec_changes(tmp_path, release, name):
    folder = shutil.copytree(TESTS / "samples" / release, tmp_path / "moved")
    lock, warning = imported(folder / f"{name}_env")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the env has changed")
        assert (lock.pipeline.name, warning) == (name, "")
    with (folder / f"{name}.yaml").open("a") as file:
        file.write("\ntasks: {train: 3, test: 0, nonsense: 1}\n")
    assert "out of date" in imported(folder / f"{name}_env")[1]


def test_a_backup_does_not_hide_a_change_of_the_spec(spec):
    edited = spec.with_name("pole.yaml")
    edited.write_text(BASE.replace("7", "9"))
    later = edited.stat().st_mtime + 5
    os.utime(edited, (later, later))
    assert f"{edited} differs in episode.length" in imported(spec.parent / "pole_env")[1]
