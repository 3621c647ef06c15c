"""The section `rewards`."""

import re

import numpy as np
from helpers import END, NAN_REWARD, Rig, cli, commands
from numpy.testing import assert_allclose


def test_the_clip_comes_before_the_scale_and_leaves_returns_and_variants_raw(load, kind):
    pipeline = load(kind, "rewards: {clip: [2, 3], scale: 10}")
    step = Rig(pipeline, 3).step(commands(0, END, NAN_REWARD))
    assert_allclose(step.reward, [20, 20, 0])
    assert step.episode_return[1] == 1
    assert_allclose(Rig(pipeline, 1, "default").step().reward, 1)


def test_normalization_sees_the_clipped_reward(load, kind):
    """Each step pays 1, so a clip to 0.25 must give what a wrapper that pays 0.25 gives."""
    module = "host_envs" if kind == "gymnasium" else "jax_envs"
    wrapped = f"rewards: {{normalize: true}}\nwrappers: [{{factory: '{module}:Bonus', kwargs: {{amount: -0.75}}}}]"
    clipped, paid = (
        Rig(load(kind, body), 2).run(6) for body in ("rewards: {clip: [0, 0.25], normalize: true}", wrapped)
    )
    assert_allclose([step.reward for step in clipped], [step.reward for step in paid], rtol=1e-6)
    assert_allclose(clipped[-1].stats.returns.variance, paid[-1].stats.returns.variance, rtol=1e-6)


def test_a_lane_that_starts_again_is_not_paid_by_the_clip(load):
    env = load("gymnasium", "rewards: {clip: [2, 3]}").make_train(2)
    env.reset(seed=0)
    env.step(commands(END, 0))
    assert env.step(np.zeros((2, 2)))[1].tolist() == [0, 2]


def test_show_lists_what_only_training_has(write):
    shown = cli(
        "show",
        write("gymnasium", "rewards: {clip: [0, 2]}\nepisode: {length: 5, stagger: true}\nactions: {clip: [-3, 4]}"),
    ).output
    assert re.search(r"rewards.clip +\[0.0, 2.0\]\n +episode.stagger +true", shown) and re.search(
        r"clip_high\n.*\n.* -3 +4\n", shown
    )
