"""What a curriculum draws between its levels and at its edges."""

import numpy as np
import pytest
from bare_models import observing, task
from helpers import Rig, series

import envspec

# It pays for a steady reading. At level L the noise's differences have a mean square of 2 L^2 / 3 in each of 25 steps.
NOISY = """
env: {reward: {steady: "-square(action[0])"}}
episode: {length: 26}
signals: {zero: "[0]"}
observations: {policy: {history: {length: 2}, terms: [{name: t, from: signal.zero, noise: {uniform: [-1, 1]}}]}}
curriculum:
  c: {of: observations.policy.t.noise, adaptive: {above: -1, below: -1, episodes: 16, step: 0.05}}
"""


def levels_under_a_policy_that_subtracts(body, steps, backend="native"):
    rig = Rig(task(body, backend=backend), 64)
    view = rig.first
    for _ in range(steps):
        view = rig.step(np.stack([view.obs[:, 1] - view.obs[:, 0], np.zeros(64)], axis=1))
    (levels,) = view.levels.values()
    return levels


def test_an_adaptive_noise_settles_where_the_noise_itself_costs_the_bar():
    expected = np.sqrt(1 / (25 * 2 / 3))
    assert levels_under_a_policy_that_subtracts(NOISY, 26 * 40) == pytest.approx((expected, expected), abs=0.06)


# Two sensors read zero but for their biases, whose difference has a mean square of 2 L^2 / 3.
BIASED = """
env: {reward: {steady: "-25 * square(action[0])"}}
episode: {length: 1}
signals: {zero: "[0, 0]"}
observations: {policy: {terms: [{name: t, from: signal.zero, bias: {uniform: [-1, 1]}}]}}
curriculum:
  c: {of: observations.policy.t.bias, adaptive: {above: -1, below: -1, episodes: 100, boundary: %s}}
"""


@pytest.mark.parametrize(
    ("boundary", "backend"), [(0.5, "native"), (1, "native"), pytest.param(0.5, "mjx", marks=pytest.mark.slow)]
)
def test_draws_that_cancel_at_their_edge_are_judged_as_training_draws_them(boundary, backend):
    levels = levels_under_a_policy_that_subtracts(BIASED % boundary, 200, backend)
    assert np.mean(levels) == pytest.approx(np.sqrt(1 / (25 * 2 / 3)), abs=0.08)


def test_such_a_run_is_saved_and_resumed(tmp_path):
    pipeline = task(BIASED % 0.5)
    stats = Rig(pipeline, 64).run(17)[-1].stats
    envspec.save_stats(tmp_path / "stats.json", stats)
    rig = Rig(pipeline, 64, stats=envspec.load_stats(tmp_path / "stats.json"), resume=True)
    assert rig.first.levels == stats.levels
    rig.set_levels(dict.fromkeys(stats.levels, 0.5))
    assert min(*rig.run(17)[-1].levels.values()) > 0.5


def test_boundary_episodes_get_an_actions_noise_at_the_size_of_their_end(backend):
    body = """
actions: {noise: {uniform: [-1, 1]}}
curriculum: {c: {of: actions.noise, adaptive: {above: 9, boundary: 1}}}
"""
    rig = Rig(task(body + observing("joint.velocity"), backend=backend), 40)
    rig.set_levels({"actions.noise": (0.2, 0.8)})
    forces = np.diff(series(rig.run(60), "obs"), axis=0) / 0.01
    lowest = forces.min(axis=(0, 2))
    highest = forces.max(axis=(0, 2))
    assert lowest == pytest.approx(-highest, rel=0.15)
    assert set((highest * 5).round()) == {1, 4}


@pytest.mark.parametrize(
    ("values", "entry", "drawn"),
    [
        ([-3, -1, 1, 3], "level: 0.4", {-1, 1}),
        ([-1, 0.5, 1], "level: 0", {-1, 0.5}),
        ([0, 2, 4, 8], "level: 0.5", {0, 2, 4}),
        ([0.25, 0.5, 4], "level: 0.1", {0.25, 0.5}),
        ([-1, 1], "level: 0.4, from: 1", {1}),
        ([-1, 1], "level: 0.6, from: 1", {-1, 1}),
    ],
)
def test_a_choice_draws_only_its_own_values(values, entry, drawn):
    body = f"""
randomize: {{com: {{target: body.com, axes: [x], add: {{choice: {values}}}}}}}
commands: {{goal: {{values: {{x: {{choice: {values}}}}}}}}}
curriculum: {{c: {{of: [com, commands.goal], {entry}}}}}
"""
    first = Rig(task(body + observing("command.goal")), 100).first
    assert set(first.obs.ravel()) == set(first.params["com"].ravel()) == drawn


def test_a_choice_of_two_signs_keeps_both_and_is_said_to_have_no_levels(backend):
    body = "commands: {goal: {values: {x: {choice: [-1, 1]}}}}\ncurriculum: {c: {of: commands.goal, level: 0.4}}\n"
    with pytest.warns(UserWarning, match="every level draws both"):
        pipeline = task(body + observing("command.goal"), backend=backend)
    assert set(Rig(pipeline, 40).first.obs.ravel()) == {-1, 1}


def test_the_report_gives_a_choices_reached_range_in_its_own_values():
    body = """
    episode: {length: 1}
    randomize: {mass: {target: body.mass, scale: {choice: [1, 2, 8]}}}
    curriculum: {c: {of: mass, level: 0.25}}
    """
    pipeline = task(body)
    report = envspec.evaluate(pipeline, "random", 2, stats=pipeline.make_train().stats, variants="default")
    assert report.to_data()["curriculum"][0]["reached"] == [1, 2]
