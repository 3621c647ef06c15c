"""Stored files: each writer leaves a whole file, and each reader names a damaged one with its fix."""

import copy
import io
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import TESTS, cli

import envspec
from envspec import codegen
from envspec.lock import Lock
from envspec.stats.statistics import Moments, Stats
from envspec.storage import Checkpoint, read_checkpoint, write_checkpoint

V1 = TESTS / "samples" / "v1"
COUNTER = "tool_envs:Counter"
DRAWN = "randomize: {a: {target: attr.a, set: {uniform: [0, 1]}}}"


@pytest.fixture(scope="module")
def stats():
    return envspec.load_stats(V1 / "stats.json")


def save_checkpoint(path, stats):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as entries:
        entries.writestr("weights", bytes(range(200)))
    write_checkpoint(path, Checkpoint("brax", {"algorithm": "ppo"}, stats), archive)


@pytest.fixture(params=["stats", "checkpoint", "plot", "report"])
def writer(request, stats, write, tmp_path):
    """A function that writes some files, and the path of one of them."""
    spec, folder = write("gymnasium", DRAWN, COUNTER), tmp_path / "out"
    folder.mkdir()
    if request.param == "stats":
        return lambda: envspec.save_stats(folder / "s.json", stats), folder / "s.json"
    if request.param == "checkpoint":
        return lambda: save_checkpoint(folder / "c.zip", stats), folder / "c.zip"
    if request.param == "plot":
        from envspec.cli.distributions import plot_distributions

        pipeline = envspec.load(spec)
        return lambda: plot_distributions(pipeline, folder / "p.png"), folder / "p.png"
    report = envspec.evaluate(envspec.load(spec), np.zeros_like, 1, variants="nominal")
    return lambda: report.save(folder), folder / "episodes.csv"


def test_a_writer_keeps_a_symlink_and_the_mode(writer, tmp_path):
    save, path = writer
    save()
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    real = path.rename(tmp_path / "real")
    real.write_text("old")
    real.chmod(0o640)
    path.symlink_to(real)
    save()
    assert (path.is_symlink(), stat.S_IMODE(real.stat().st_mode), real.read_bytes() != b"old") == (True, 0o640, True)


def test_threads_that_write_one_path_all_succeed(writer):
    save, path = writer
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: save(), range(60 if path.suffix in (".json", ".zip") else 3)))
    assert path.stat().st_size and not list(path.parent.glob(".*"))


def test_a_writer_never_replaces_what_is_not_a_file(stats, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(envspec.EnvspecError, match="pipe: it is not a regular file"):
        envspec.save_stats(tmp_path / "pipe", stats)
    assert (tmp_path / "pipe").is_fifo()
    envspec.save_stats(tmp_path / ("s" * 250), stats)  # the draft's name must fit too


def test_statistics_that_could_not_be_loaded_do_not_replace_good_ones(stats, tmp_path):
    envspec.save_stats(tmp_path / "s.json", stats)
    broken = Stats({"policy": Moments.of(np.full(16, np.nan), np.ones(16), 1)}, None, stats.layout)
    with pytest.raises(envspec.EnvspecError, match="left as it was"):
        envspec.save_stats(tmp_path / "s.json", broken)
    assert envspec.load_stats(tmp_path / "s.json").observations["policy"].count > 1


def stopped_after_first_rename(code, number, folder):
    """Run code in a process that sends itself a signal just after its first rename. Gives the exit status."""
    prelude = f"""
import os, pathlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
def stopping(rename):
    def stop(path, target):
        rename(path, target)
        os.kill(os.getpid(), {int(number)})
    return stop
pathlib.Path.rename, pathlib.Path.replace = stopping(pathlib.Path.rename), stopping(pathlib.Path.replace)
"""
    return subprocess.run([sys.executable, "-c", prelude + code], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_does_not_mix_the_files_of_two_reports(number, tmp_path):
    code = "from envspec.files import write_whole; write_whole({pathlib.Path(name): 'new' for name in 'abc'})"
    assert stopped_after_first_rename(code, number, tmp_path) == -number
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys("abc", "new")


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(V1 / "every_key_env", tmp_path / "every_key_env")


REBUILD = """
from envspec import codegen
folder = pathlib.Path("every_key_env")
codegen.write_package({path.name: path.read_text() + " " for path in folder.iterdir() if path.is_file()}, folder)
"""


def files_of(package):
    return {path.name: path.read_text() for path in package.iterdir() if path.is_file()}


@pytest.mark.slow
def test_sigterm_in_a_build_leaves_a_package_and_the_next_build_clears_what_sigkill_left(package, tmp_path):
    files = files_of(package)
    assert stopped_after_first_rename(REBUILD, signal.SIGTERM, tmp_path) == -signal.SIGTERM
    assert (list(tmp_path.iterdir()), files_of(package)["py.typed"]) == ([package], " ")
    assert stopped_after_first_rename(REBUILD, signal.SIGKILL, tmp_path) == -signal.SIGKILL
    (mine := tmp_path / ".every_key_env.my_notes").mkdir()
    (mine / "todo").touch()
    codegen.write_package(files, package)
    assert (set(tmp_path.iterdir()), files_of(package)) == ({package, mine}, files)


def test_builds_in_threads_succeed_and_keep_the_modes(package, tmp_path):
    files = files_of(package)
    package.chmod(0o750)
    (package / "envspec.lock").chmod(0o600)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: codegen.write_package(files | {"py.typed": str(n)}, package), range(60)))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (package, package / "envspec.lock")] == [0o750, 0o600]
    assert list(tmp_path.iterdir()) == [package]


def imported(package):
    return Lock(str(package / "__init__.py"))


@pytest.mark.parametrize("names", [["layout.json"], ["envspec.lock"], ["layout.json", "envspec.lock"], ["__init__.py"]])
def test_a_file_of_another_build_is_refused_on_import(package, names):
    for name in names:
        shutil.copy(V1 / "toy_env" / name, package)
    with pytest.raises(envspec.EnvspecError, match=f"{names[-1]}.*run `envspec build`"):
        imported(package)


def test_a_cut_layout_is_named_and_a_build_mends_it(write, tmp_path):
    cli("build", spec := write("gymnasium", env=COUNTER))
    os.truncate(tmp_path / "toy_env" / "layout.json", 100)
    with pytest.raises(envspec.EnvspecError, match=r"layout.json is damaged.*run `envspec build`"):
        imported(tmp_path / "toy_env")
    assert cli("build", spec).exit_code == 0
    assert imported(tmp_path / "toy_env").layout.groups


def test_import_and_build_both_say_that_a_cut_lock_is_damaged(write, tmp_path):
    cli("build", spec := write("gymnasium", env=COUNTER))
    os.truncate(tmp_path / "toy_env" / "envspec.lock", 100)
    with pytest.raises(
        envspec.EnvspecError, match=r"envspec.lock is damaged.*delete the folder.*build` again"
    ) as caught:
        imported(tmp_path / "toy_env")
    assert cli("build", spec).stderr == f"error: {caught.value}\n"


def paths_in(tree, path=()):
    for key in tree if isinstance(tree, dict) else range(min(1, len(tree))) if isinstance(tree, list) else ():
        yield (*path, key)
        yield from paths_in(tree[key], (*path, key))


def misshapen(data):
    """Copies of JSON data, each with one key removed or one value in another form."""
    for *parents, key in paths_in(data):
        for value in (KeyError, [[]], {"x": 1}):
            parent = edited = copy.deepcopy(data)
            for name in parents:
                parent = parent[name]
            if value is KeyError:
                del parent[key]
            else:
                parent[key] = value
            yield (*parents, key), edited


@pytest.mark.parametrize("name", ["stats.json", "layout.json"])
def test_any_lost_key_or_wrong_form_is_refused_by_the_files_name(package, name):
    path, data = package / name, json.loads((V1 / name if name == "stats.json" else package / name).read_text())
    for place, edited in misshapen(data):
        path.write_text(json.dumps(edited))
        with pytest.raises(envspec.EnvspecError, match=f"{name} is damaged"):
            envspec.load_stats(path) if name == "stats.json" else imported(package)
            pytest.fail(f"accepted with another {place}")


def test_a_lock_of_the_wrong_form_is_refused_by_name_when_the_env_is_bound(write, tmp_path):
    cli("build", write("gymnasium", DRAWN, COUNTER))
    data = json.loads((path := tmp_path / "toy_env" / "envspec.lock").read_text())
    for place, edited in misshapen(data):
        if place[0] != "spec" or place[1:] in ((), ("name",), ("env",), ("version",)):  # other keys are optional
            path.write_text(json.dumps(edited))
            with pytest.raises(envspec.EnvspecError, match=r"envspec.lock is damaged"):
                imported(path.parent).pipeline.make_train()
                pytest.fail(f"accepted with another {place}")


def test_an_edited_scale_or_order_in_a_layout_is_refused(package):
    data = json.loads((package / "layout.json").read_text())
    for edit in ({"scale": [0.5, 0.5, 0.7]}, {"to_env": [1, 1, 0]}):
        (package / "layout.json").write_text(json.dumps(data | {"actions": data["actions"] | edit}))
        with pytest.raises(envspec.EnvspecError, match=r"layout.json is damaged"):
            imported(package)


@pytest.mark.parametrize("name", ["sb3.zip", "brax.zip", "stats.json"])
def test_a_file_that_is_cut_anywhere_is_called_damaged(name, write, tmp_path):
    content, path = (V1 / name).read_bytes(), tmp_path / name
    for length in (0, 2, *range(10, len(content) - 2, len(content) // 20), len(content) - 2):
        path.write_bytes(content[:length])
        for read in (envspec.load_stats, read_checkpoint):
            with pytest.raises(envspec.EnvspecError, match=f"{name} is damaged or cut short.*copy or save it again"):
                read(path)
    assert (
        "damaged or cut short"
        in cli("eval", write("gymnasium", env=COUNTER), "--policy", path, "--out", tmp_path).stderr
    )


def test_a_flipped_bit_in_a_checkpoint_is_called_damage_or_changes_nothing(stats, tmp_path):
    save_checkpoint(path := tmp_path / "c.zip", stats)
    content, refused = path.read_bytes(), 0
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1 << index % 8]) + content[index + 1 :])
        try:
            found = envspec.load_stats(path)
        except envspec.EnvspecError as error:
            assert "c.zip is damaged" in str(error)
            refused += 1
        else:
            assert zipfile.ZipFile(path).read("weights") == bytes(range(200))
            assert np.array_equal(found.observations["policy"].mean, stats.observations["policy"].mean)
    assert refused > 0.9 * len(content)


def test_a_checkpoint_that_lacks_a_part_says_which(stats, tmp_path):
    save_checkpoint(path := tmp_path / "c.zip", stats)
    with pytest.raises(envspec.EnvspecError, match=r"c.zip is damaged.*'network' is missing"):
        read_checkpoint(path).options["network"]
    record = json.loads(zipfile.ZipFile(path).read("envspec.json"))
    cases = {
        "damaged.*lost weights": {"envspec.json": json.dumps(record)},
        "damaged.*wrong form": {"weights": "", "envspec.json": json.dumps(record | {"options": None})},
        "holds no envspec statistics": {"weights": ""},
    }
    for words, parts in cases.items():
        with zipfile.ZipFile(path, "w") as entries:
            for name, text in parts.items():
                entries.writestr(name, text)
        with pytest.raises(envspec.EnvspecError, match=words):
            read_checkpoint(path)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -1])
@pytest.mark.parametrize("part", ["returns", "policy"])
def test_an_impossible_variance_is_refused_as_damage(part, value, tmp_path):
    data = json.loads((V1 / "stats.json").read_text())
    moments = data["returns"] if part == "returns" else data["observations"][part]
    moments["variance"] = np.full(np.shape(moments["variance"]), value).tolist()
    (tmp_path / "stats.json").write_text(json.dumps(data))
    with pytest.raises(envspec.EnvspecError, match=rf"stats.json is damaged.*{part} is impossible"):
        envspec.load_stats(tmp_path / "stats.json")
