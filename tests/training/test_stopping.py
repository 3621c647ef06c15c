"""Real processes of `envspec train` that are stopped, killed, short of disk, or two ranks of torchrun."""

import contextlib
import os
import pty
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import SUPPORT
from runs import BODY, RAMP, gradient_steps, logged, refusal, small_run, started, train, wait_for

import envspec
from envspec import stopping
from envspec.training.folder import RunFolder

pytestmark = pytest.mark.slow

RUN = Path("runs/toy")
TRAIN = ["-m", "envspec", "train"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_goes_on():
    steps = envspec.load_stats(RUN).steps
    train("spec.yaml", "--resume", "--steps", steps + 32)
    assert gradient_steps(RUN / "latest.zip") == steps // 32 + 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_last_update(tmp_path, number):
    with started(*TRAIN, *small_run(tmp_path), "--minutes", 10) as process:
        wait_for(RUN / "latest.zip", process)
        assert "another train is running" in refusal("spec.yaml", "--resume")
        process.send_signal(number)
        printed, errors = process.communicate()
    assert process.returncode == 128 + number and errors.endswith(f"cut short by {number.name}\n")
    assert envspec.load_stats(RUN).steps == max(logged(RUN)["steps_per_second"])
    assert "to go on: envspec train spec.yaml --out runs/toy --resume" in printed and "\x1b" not in errors
    assert_goes_on()


def test_only_a_signal_that_comes_well_after_the_first_raises():
    with stopping.watching() as watch:
        stopping.spare_first_signal()
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert stopping.has_received()
        watch.last_raised -= 2
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_after_a_kill_every_checkpoint_is_whole_and_a_terminal_has_shown_the_bar(tmp_path):
    ours, theirs = pty.openpty()
    shown = b""
    arguments = small_run(tmp_path, settings="save_interval: 1")
    with started(*TRAIN, *arguments, "--minutes", 10, stderr=theirs):
        os.close(theirs)
        while b"count 13" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert all(words in shown.decode() for words in ("━", "steps/s", " left", "return 3"))
    checkpoints = RunFolder(RUN).checkpoints()
    assert [envspec.load_stats(file).steps for file in checkpoints.values()] == list(checkpoints) != []
    (RUN / ".latest.zip.0123456789abcdef.tmp").write_text("half")
    assert_goes_on()
    assert not list(RUN.glob("*.tmp"))


@contextlib.contextmanager
def room_for(size):
    """Python ignores SIGXFSZ, so a write past this size fails as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("size", "file"), [(10, "the log in runs/toy"), (10_000, "runs/toy/latest.zip")])
def test_a_full_disk_loses_nothing_that_was_saved(tmp_path, size, file):
    train(*small_run(tmp_path), "--steps", 32)
    with room_for(size):
        said = refusal("spec.yaml", "--resume", "--steps", 96)
    assert f"cannot write {file}" in said
    assert envspec.load_stats(RUN).steps == 32 and not list(RUN.glob("*.tmp"))
    assert_goes_on()


def test_two_ranks_are_one_run_that_a_signal_saves_and_one_process_can_go_on_with(tmp_path):
    Path("spy.py").write_text(
        "import os, gymnasium\n"
        "class Spy(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        with open(f\"seen{os.getenv('RANK', '')}.txt\", 'a') as file:\n"
        "            print(self.unwrapped.goal, action[0], file=file)\n"
        "        return self.env.step(action)\n"
    )
    arguments = small_run(tmp_path, body=BODY + "wrappers: [{factory: 'spy:Spy'}]")
    train(*arguments, "--steps", 32)
    ranks = [SUPPORT / "torchrun.py", "--nproc-per-node", 2]
    with started(*ranks, *TRAIN, "spec.yaml", "--resume", "--minutes", 10) as process:
        wait_for(RUN / "step_0000000096.zip", process)
        process.terminate()  # which torchrun passes on
        printed, _ = process.communicate()
    assert printed.count("2 ranks of 4 lanes") == printed.count("to go on") == 1

    stats = envspec.load_stats(RUN)
    first, second = (np.loadtxt(f"seen{rank}.txt") for rank in (0, 1))
    taken = stats.steps - 32
    assert len(first) == len(second) and taken <= len(first) + len(second) < taken + 64
    assert not set(first[:, 0]) & set(second[:, 0])
    assert abs(np.corrcoef(first[:, 1], second[:, 1])[0, 1]) < 0.7  # each has its own noise
    assert stats.observations["policy"].count >= stats.steps
    assert stats.levels[RAMP][1] == pytest.approx(min(stats.steps / 320, 1))
    assert gradient_steps(RUN / "latest.zip") == 1 + taken // 64
    train("spec.yaml", "--resume", "--steps", stats.steps + 32)
    assert envspec.load_stats(RUN).steps == stats.steps + 32
