"""A reward's weight under a curriculum."""

import numpy as np
import pytest
from bare_models import task
from helpers import Rig, only_diagnostic, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec

REWARD = """
env: {reward: {smooth: {value: time, weight: WEIGHT}, alive: {value: time > 0, weight: 10}}}
episode: {length: 100}
"""
PATH = "env.reward.smooth.weight"


def weighted(entry, weight=-0.1, more="", backend="native"):
    curriculum = f"curriculum: {{c: {{of: [{PATH}], {entry}}}}}\n" if entry else ""
    return task(REWARD.replace("WEIGHT", str(weight)) + curriculum + more, backend=backend)


@pytest.mark.parametrize(("start", "weight"), [(None, -0.1), (3, 2), (-5, 0)])
def test_it_goes_in_a_line_from_any_number_to_the_specs(start, weight):
    rig = Rig(weighted(f"level: 0, from: {'null' if start is None else start}", weight), 2)
    for time, level in enumerate((0, 0.25, 0.6, 1), 1):
        rig.set_levels({PATH: level})
        assert_allclose(rig.step().reward, 10 + time * np.interp(level, [0, 1], [start or 0, weight]), 1e-6)


def test_a_schedule_moves_it_within_an_episode(backend):
    schedule = "from: 0, schedule: [{step: 0, level: 0}, {step: 80, level: 1}]"
    rewards = series(Rig(weighted(schedule, -2, backend=backend), 2).run(50), "reward")[:, 0]
    steps = np.arange(50)
    assert_allclose((rewards - 10) / (steps + 1), -2 * np.minimum(steps / 40, 1), atol=1e-5)


def test_evaluation_and_level_one_have_the_specs_weight_to_the_bit():
    plain = weighted("")
    expected = series(Rig(plain, 2).run(3), "reward")
    assert_array_equal(series(Rig(weighted("level: 1"), 2).run(3), "reward"), expected)
    assert_array_equal(series(Rig(weighted("level: 0"), 2, "default").run(3), "reward"), expected)
    assert weighted("level: 0").layout.fingerprint == plain.layout.fingerprint


def test_results_can_move_it():
    rig = Rig(weighted("adaptive: {metric: length, above: 1, episodes: 2, step: 0.5}", more="episode: {length: 1}"), 8)
    assert_allclose(rig.step().reward, 10)
    assert_allclose(rig.run(20)[-1].reward, 9.9)


def test_a_weight_that_cannot_move_is_a_warning():
    with pytest.warns(UserWarning, match="has only one value, at any level"):
        weighted("level: 0, from: -0.1")


def test_only_a_curriculum_takes_the_path():
    for variant in (f"sweep: {{{PATH}: [1]}}", "env: {reward: {smooth: {weight: 1}}}"):
        assert only_diagnostic(lambda: weighted("", more=f"eval: {{v: {{{variant}}}}}")).path.startswith("eval.v")  # noqa: B023
    with pytest.raises(envspec.SpecError, match=f"did you mean '?{PATH}"):
        task(REWARD.replace("WEIGHT", "1") + "curriculum: {c: {of: [env.reward.smoth.weight], level: 0}}")
