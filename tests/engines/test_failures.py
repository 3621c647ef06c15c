"""What the host engine does after an env has failed, with and without workers."""

import copy
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import SUPPORT

import envspec

TIMED = "episode: {length: 2}\nobservations: {policy: {terms: [{name: own, from: obs}, {name: time, from: time}]}}"
ZEROS = [0, 0, 0, 0]


def set_mood(env, mood):
    env.set_attr("mood", [None, None, mood, None])


def assert_recovers_only_by_reset(env):
    with pytest.raises(envspec.EnvspecError, match=r"out of step; call reset\(\)"):
        env.step(ZEROS)
    with pytest.raises(envspec.EnvspecError, match="some lanes"):
        env.reset(options={"reset_mask": [False, False, True, False]})
    env.reset()
    assert env.step(ZEROS)[0].tolist() == [[1, 1]] * 4


@pytest.mark.parametrize(("mood", "error"), [("raises", RuntimeError), ("interrupts", KeyboardInterrupt)])
def test_after_a_failed_step_the_env_needs_a_reset(load, mood, error):
    env = load("gymnasium", TIMED, "engine_envs:Moody").make_train(4)
    env.reset(seed=0)
    set_mood(env, mood)
    with pytest.raises(error):
        env.step(ZEROS)
    assert_recovers_only_by_reset(env)


@pytest.mark.parametrize("mode", ["same_step", "next_step", "disabled"])
def test_after_a_failed_reset_or_auto_reset_the_env_needs_a_reset(load, mode):
    env = load("gymnasium", TIMED, "engine_envs:Moody").make_train(4, autoreset_mode=mode)
    env.reset(seed=0)
    set_mood(env, "fails to reset")
    with pytest.raises(RuntimeError, match="no start"):
        env.reset() if mode == "disabled" else [env.step(ZEROS) for _ in range(3)]
    assert_recovers_only_by_reset(env)


def test_a_huge_number_of_lanes_is_refused_at_once(load, kind):
    for lanes in (10**9, 10**12):
        with pytest.raises(envspec.EnvspecError, match=r"num_envs is 1,000,.* above the limit"):
            load(kind).make_train(lanes)


@pytest.mark.slow
def test_workers_report_what_cannot_be_pickled_and_go_on(load):
    env = load("gymnasium", TIMED, "engine_envs:Moody").make_train(4, workers=2)
    env.reset(seed=0)
    for mood, error, words in [
        ("raises", RuntimeError, "^boom"),
        ("raises oddly", envspec.EnvspecError, r"(?s)TwoPartError: left and right.*engine_envs.py"),
        ("gives a lock", envspec.EnvspecError, "result of .* cannot be pickled .*lock"),
    ]:
        set_mood(env, mood)
        with pytest.raises(error, match=words):
            env.step(ZEROS)
        assert_recovers_only_by_reset(env)
    with pytest.raises(envspec.EnvspecError, match=r"an argument .* cannot be pickled"):
        set_mood(env, threading.Lock())
    with pytest.raises(envspec.EnvspecError, match="with workers cannot be pickled or copied"):
        copy.deepcopy(env)
    set_mood(env, "fails to close")
    with pytest.warns(UserWarning, match="could not close its envs: RuntimeError: stuck"):
        env.close()
    with pytest.raises(envspec.EnvspecError, match="closed"):
        env.reset()


SLEEPER = """
import sys, envspec
env = envspec.load(sys.argv[1]).make_train(4, workers=2)
env.reset(seed=0)
env.set_attr("folder", sys.argv[2])
for seconds in sys.argv[3:]:
    env.set_attr("mood", [None, None, float(seconds), None])
    try:
        env.step([0] * 4)
    except KeyboardInterrupt:
        if seconds == "600":
            env.close()
            print("closed")
        else:
            print(env.reset()[0].tolist(), env.step([0] * 4)[0].tolist())
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def sleeper(write, tmp_path):
    """Starts a trainer in a session of its own. Gives it, and a function that waits until its slow lane sleeps."""
    started, folder = [], tmp_path / "asleep"
    folder.mkdir()

    def wait_until_asleep():
        Path.unlink(wait_for(lambda: list(folder.iterdir()))[0])
        time.sleep(0.3)  # for the other worker's reply

    def start(*seconds):
        command = [sys.executable, "-c", SLEEPER, write("gymnasium", TIMED, "engine_envs:Moody"), folder, *seconds]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options = {"env": os.environ | {"PYTHONPATH": str(SUPPORT)}, "start_new_session": True}
        # A shell starts its background jobs with SIGINT ignored, and Python would leave it so.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        started.append(subprocess.Popen(command, **pipes, **options))
        return started[0], wait_until_asleep

    yield start
    with suppress(ProcessLookupError):
        os.killpg(started[0].pid, signal.SIGKILL)


@pytest.mark.slow
def test_after_ctrl_c_workers_reset_and_close(sleeper):
    trainer, wait_until_asleep = sleeper("2", "2", "600")
    for send in (os.killpg, os.kill, os.killpg):
        wait_until_asleep()
        send(trainer.pid, signal.SIGINT)
    recovered = f"{[[0.0, 0.0]] * 4} {[[1.0, 1.0]] * 4}"
    assert trainer.communicate(timeout=60)[0].splitlines() == [recovered, recovered, "closed"]


@pytest.mark.slow
def test_workers_exit_quietly_when_their_parent_is_killed_in_a_step(sleeper):
    trainer, wait_until_asleep = sleeper("600")
    wait_until_asleep()
    trainer.kill()
    assert trainer.communicate(timeout=60)[0] == ""  # the pipe closes only when the last worker has exited
