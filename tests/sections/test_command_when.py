"""A command's `when`, on a puck whose steps are counted."""

import numpy as np
import pytest
from bare_models import task
from helpers import Rig, only_diagnostic, series
from numpy.testing import assert_allclose, assert_array_equal

SEEN = "observations: {policy: {terms: [{name: goal, from: command.goal}]}}\n"


def goal(keys):
    return f"commands: {{goal: {{values: {{x: {{uniform: [0, 1]}}}}, {keys}}}}}\n{SEEN}"


def goals(rig, steps):
    views = rig.run(steps)
    return np.concatenate([rig.first.obs[None], series(views, "obs")])[..., 0], series(views, "reward")


def test_it_is_drawn_again_after_each_such_step_which_is_paid_under_the_old_one(backend):
    text = goal("when: low") + "signals: {low: goal.x < 0.95}\nenv: {reward: {paid: goal.x}}"
    seen, rewards = goals(Rig(task(text, backend=backend), 64), 40)  # the host traces its stages after 32 steps
    assert_allclose(rewards, seen[:-1], 1e-6)
    assert_array_equal(seen[1:] != seen[:-1], seen[:-1] < 0.95)
    assert 0 < (seen[-1] < 0.95).sum() < 32  # about 0.95^41 of the lanes


def test_it_has_the_draws_of_every_and_starts_that_wait_again():
    each_step, _ = goals(Rig(task(goal("every: 1")), 2), 12)
    seen, _ = goals(Rig(task(goal("every: 4, when: time == 2 or time == 6")), 2), 12)
    assert_array_equal(seen, each_step[[0, 0, 2, 2, 2, 2, 6, 6, 6, 6, 10, 10, 10]])


def test_it_reads_the_action_previous_and_a_measurement_and_the_observed_signals_follow():
    text = """
    commands: {goal: {orientation: 3.15, when: "late[0] > previous(late[0])"}}
    signals: {pushed: action, late: {from: signal.pushed, delay: 1}, twice: 2 * goal.w}
    observations: {policy: {terms: [{name: goal, from: command.goal}, {name: twice, from: signal.twice}]}}
    """
    rig = Rig(task(text), 1)
    seen = np.array([rig.first.obs[0], *(rig.step([[push, 0]]).obs[0] for push in (0, 1, 1, 1, 0))])
    assert (np.diff(seen[:, 0]) != 0).tolist() == [False, False, True, False, False]
    assert_allclose(seen[:, 4], 2 * seen[:, 0])


def test_another_kind_keeps_its_own_reward(kind, load):
    seen, rewards = goals(Rig(load(kind, goal("when: time == 2")), 2), 3)
    assert (np.diff(seen[:, 0]) != 0).tolist() == [False, True, False]
    assert_array_equal(rewards, goals(Rig(load(kind, goal("")), 2), 3)[1])


def test_a_condition_that_is_not_finite_ends_the_episode():
    assert Rig(task(goal("when: log(-time)")), 1).step().errors["nan"] == 1


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("sucess", "no signal or command 'sucess'"),
        ("action > 0", "a condition is one number, and this is 2"),
        ("paid > 0", "reads `reward` through a signal"),
        ("terminated", "only a reward can name"),
    ],
)
def test_a_mistake_is_named(when, words):
    diagnostic = only_diagnostic(lambda: task(goal(f"when: {when}") + "signals: {paid: {from: reward}}"))
    assert diagnostic.path == "commands.goal.when" and words in diagnostic.message
