"""The pace, reloads and the choice of policies, without a page."""

import itertools
import shutil

import numpy as np
import pytest
from bare_models import PUCK
from helpers import cli

import envspec
from envspec.cli.play import OfferedPolicies
from envspec.pipeline import program_of
from envspec.play.playback import Playback

BASE = """
version: 1
name: puck
env: {kind: mujoco, model: "the model/puck.xml", reward: {alive: 1}}
randomize: {load: {target: body.mass, select: puck, add: {uniform: [0, 1]}}}
"""
SPEC = "extends: base.yaml\nepisode: {length: 30}\neval: {heavy: {randomize: {load: {add: 5}}}}\n"
LOAD = ("randomize", "load")


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "the model").mkdir()
    (tmp_path / "the model/puck.xml").write_text('<mujoco><include file="parts.xml"/></mujoco>')
    (tmp_path / "the model/parts.xml").write_text(PUCK)
    (tmp_path / "base.yaml").write_text(BASE)
    (tmp_path / "spec.yaml").write_text(SPEC)
    return tmp_path


def opened(folder, policy="zero", overrides=None, **options):
    pipeline = envspec.load(folder / "spec.yaml", overrides)
    return Playback(folder / "spec.yaml", pipeline, OfferedPolicies(str(policy), None), **options)


def edit(playback, file, old, new):
    """Save a file, and do as the page does. The first look may have caught the editor half-way."""
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    assert [playback.is_spec_saved() for _ in range(3)] == [False, True, False]
    playback.reload()


def ending(playback):
    while not playback.session.ending:
        playback.step()
    return playback.session.ending


def mass(playback):
    return playback.session.pictures.model(playback.session.state).body("puck").mass.item()


@pytest.mark.parametrize(("speed", "steps"), [(1, 21), (0.25, 6)])
def test_steps_follow_the_clock_at_the_chosen_speed(folder, speed, steps):
    clock = Clock()
    playback = opened(folder, clock=clock)
    playback.speed = speed
    for clock.now in np.linspace(0, 0.205, 7):
        playback.advance()
    assert playback.session.steps == steps


def test_a_pause_or_a_stall_is_not_made_up_for(folder):
    clock = Clock()
    playback = opened(folder, clock=clock)
    playback.is_paused = True
    clock.now = 5
    playback.advance()
    assert playback.session.steps == 0
    playback.is_paused = False
    playback.advance()
    assert playback.session.steps == 1
    clock.now = 60
    playback.advance()
    assert playback.session.steps <= 12


def test_a_slow_env_leaves_time_for_the_page(folder):
    playback = opened(folder, clock=itertools.count(step=0.06).__next__)
    playback.advance()
    assert playback.session.steps == 1


def test_an_ending_stays_for_a_second_or_until_the_user_goes_on(folder):
    clock = Clock()
    playback = opened(folder, clock=clock)
    seen = []
    for clock.now in np.arange(0, 1.5, 0.05):
        playback.advance()
        seen.append((playback.session.number, playback.session.steps))
    assert seen.count((0, 30)) == 20 and seen[-1][0] == 1
    assert list(playback.endings) == [(0, "truncated by the time limit", 30, 30)]

    playback.pauses_at_endings = True
    for clock.now in np.arange(1.5, 4, 0.05):
        playback.advance()
    assert playback.is_paused and playback.session.ending.episode == 1


def test_saving_the_spec_a_parent_or_an_included_model_reloads_with_the_users_choices(folder):
    playback = opened(folder, overrides={"env.reward.bonus": 2})
    assert not playback.is_spec_saved()
    playback.choose_variant("heavy")
    playback.session.start(7)
    playback.session.hold(LOAD, 1.5)

    edit(playback, folder / "spec.yaml", "length: 30", "length: 4")
    assert ending(playback) == (7, "truncated by the time limit", 4, 12)
    edit(playback, folder / "base.yaml", "alive: 1", "alive: 10")
    assert ending(playback).episode_return == 48
    edit(playback, folder / "the model/parts.xml", 'mass="1"', 'mass="20"')
    assert (mass(playback), playback.session.variant.name, playback.mistake) == (21.5, "heavy", None)

    edit(playback, folder / "spec.yaml", "heavy", "renamed")
    assert playback.session.variant.name == "default"


@pytest.mark.parametrize(
    ("name", "good", "bad", "words"),
    [
        ("spec.yaml", "length", "lenght", "spec.yaml:2:11: error[unknown-key]"),
        ("spec.yaml", "{length: 30}", "{length: 30", "spec.yaml:"),
        ("base.yaml", "select: puck", "select: duck", "did you mean 'puck'"),
        ("the model/parts.xml", "</worldbody>", "</worldbod>", "MuJoCo cannot"),
    ],
)
def test_a_mistake_is_told_while_the_last_good_spec_plays_on(folder, name, good, bad, words):
    playback = opened(folder)
    playback.step()
    session = playback.session
    edit(playback, folder / name, good, bad)
    playback.step()
    assert words in playback.mistake
    assert playback.session is session and session.steps == 2

    edit(playback, folder / name, bad, good)
    assert playback.mistake is None and playback.session is not session


def test_a_parent_that_a_faulty_save_has_added_is_watched(folder):
    playback = opened(folder)
    (folder / "more.yaml").write_text("env: {reward: {extra: oops}}")
    edit(playback, folder / "spec.yaml", "base.yaml", "[base.yaml, more.yaml]")
    assert "oops" in playback.mistake
    edit(playback, folder / "more.yaml", "oops", "1")
    assert ending(playback).episode_return == 60


def test_a_policy_that_fails_pauses_and_one_that_does_not_fit_keeps_the_old_spec(folder):
    (folder / "picky.py").write_text(
        "def act(obs):\n    assert obs[0, 0] < 0.001, 'too far'\n    return obs[:, 2:] + 9"
    )
    playback = opened(folder, "picky:act")
    edit(
        playback, folder / "spec.yaml", "episode:", "observations: {policy: {terms: [{name: t, from: time}]}}\nepisode:"
    )
    assert "shape" in playback.mistake
    for _ in range(5):
        playback.step()
    assert playback.is_paused and "AssertionError: too far" in playback.failure and "picky.py:2" in playback.failure


def test_only_a_policy_that_is_on_offer_can_be_chosen(folder):
    (folder / "planted.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    playback = opened(folder)
    assert playback.policy_names == ["zero", "random"]
    with playback.attempting():
        playback.choose_policy("planted:act")
    assert "there is no policy 'planted:act'" in playback.failure
    assert playback.policy == "zero" and not (folder / "ran").exists()


@pytest.mark.slow
def test_a_runs_new_checkpoints_are_offered_and_the_latest_is_followed(folder):
    (folder / "base.yaml").write_text(BASE.replace("alive: 1", "effort: -sum(square(action))"))
    (folder / "ppo.yaml").write_text("num_steps_per_env: 8")
    run = folder / "run"
    train = ("train", folder / "spec.yaml", "--out", run, "--num-envs", 128, "--config", folder / "ppo.yaml")

    def evaluated(policy):
        return float(cli("replay", run / "spec.yaml", "--policy", policy).stdout.split()[1])

    def follow():
        playback.follow_checkpoint()
        playback.follow_checkpoint()
        return ending(playback).episode_return

    # The page may be opened before the first checkpoint is there.
    assert cli(*train, "--steps", 1024).exit_code == 0
    shutil.move(run / "latest.zip", folder / "first.zip")
    playback = opened(folder, run)
    assert "no checkpoint yet" in playback.warnings[0] and ending(playback).episode_return == 0
    shutil.copy(folder / "first.zip", run / "latest.zip")
    first = follow()
    assert first == pytest.approx(evaluated(run), rel=1e-6) and not playback.warnings

    assert cli(*train, "--steps", 2048, "--resume").exit_code == 0
    assert playback.policy_names == ["latest", "step 2,048", "step 1,024", "random", "zero"]
    assert follow() == pytest.approx(evaluated(run), rel=1e-6) != first

    (run / "latest.zip").write_bytes(b"half")
    assert follow() != first and "latest.zip" in playback.failure
    playback.choose_policy("step 1,024")
    assert ending(playback).episode_return == first
    assert OfferedPolicies(str(run / "step_0000001024.zip"), None).first == "step 1,024"

    # A checkpoint that `train` thins out plays on, until a reload has to read a policy again.
    shutil.copy(run / "step_0000002048.zip", run / "latest.zip")
    (run / "step_0000001024.zip").unlink()
    playback.failure = None
    assert follow() == first and playback.failure is None
    edit(playback, folder / "spec.yaml", "heavy", "loaded")
    assert (playback.policy, playback.mistake) == ("latest", None)

    edit(playback, folder / "spec.yaml", "episode:", "actions: {scale: 2}\nepisode:")
    assert "scale" in playback.mistake
    assert program_of(playback.session.pipeline).spec.actions.scale == 1
