"""Action masks, on both engines."""

import numpy as np
import pytest
from helpers import ENVS, Rig, only_diagnostic
from numpy.testing import assert_array_equal

import envspec
from envspec.engines.random_policy import random_policy


def masked(extra=""):
    return f"episode: {{length: 4}}\nactions: {{mask: {{from: info.action_mask, {extra}}}}}\n"


def test_no_stage_touches_the_mask(load, kind):
    body = (
        masked()
        + "observations: {policy: {history: 3, normalize: true, terms: [{name: t, from: obs, noise: {normal: {}}}]}}"
    )
    rig = Rig(load(kind, body, "Game", mask=[[1, 0, 1]]), 2)
    assert [view.action_mask.tolist() for view in rig.run(5)] == [[[1, 0, 1]] * 2] * 5


def test_heads_are_flat_one_after_another(load, kind):
    rig = Rig(load(kind, masked("on_illegal: terminate"), "Game", heads=[2, 3], mask=[[1, 0], [0, 1, 1]]), 3)
    assert rig.first.action_mask[0].tolist() == [1, 0, 0, 1, 1]
    assert rig.step([[0, 2], [1, 2], [0, 0]]).terminated.tolist() == [False, True, True]


def test_a_mask_of_the_wrong_length_names_the_head(load, kind):
    found = only_diagnostic(lambda: load(kind, masked(), "Game", heads=[2, 3], mask=[[1, 0], [0, 1]]))
    assert "head 1 has 2 entries" in found.message


@pytest.mark.parametrize("source", ["info.action_mask", "env.legal"])
def test_the_mask_belongs_to_the_observation_beside_it(load, kind, source):
    rig = Rig(load(kind, masked().replace("info.action_mask", source), "Game", strict=True), 2)
    view = rig.first
    for _ in range(10):
        view = rig.step(view.action_mask.argmax(axis=1))
        assert_array_equal(view.action_mask, np.eye(3)[view.obs[:, 0].astype(int) % 3])
    assert not view.errors["illegal_action"].any()


def test_an_illegal_action_can_end_the_episode_without_reaching_the_env(load, kind):
    view = Rig(load(kind, masked("on_illegal: terminate"), "Game", strict=True), 3).step([0, 1, 7])
    assert (view.terminated.tolist(), view.reward.tolist()) == ([False, True, True], [1, 0, 0])
    assert view.final_obs[:, 0].tolist() == [1, 0, 0]
    assert (view.errors["illegal_action"].tolist(), view.errors["nan"].tolist()) == ([0, 1, 1], [0, 0, 0])


def test_an_allowed_illegal_action_is_only_counted(load, kind):
    view = Rig(load(kind, masked("on_illegal: allow"), "Game"), 2).step([0, 1])
    assert (view.done.any(), view.errors["illegal_action"].tolist()) == (False, [0, 1])


@pytest.mark.parametrize(
    ("reaction", "stuck_at", "ends"), [("terminate", 1, True), ("terminate", 0, True), ("allow", 1, False)]
)
def test_an_empty_mask_does_what_the_spec_says(load, kind, reaction, stuck_at, ends):
    view = Rig(load(kind, masked(f"on_empty: {reaction}"), "Game", stuck_at=stuck_at), 1).step([0])
    assert (view.terminated[0], view.errors["empty_mask"][0]) == (ends, 1)


def test_an_empty_mask_on_the_last_step_is_fine(load, kind):
    rig = Rig(load(kind, masked(), "Game", stuck_at=4), 1)
    last = [rig.step([t % 3]) for t in range(4)][-1]
    assert (last.truncated[0], last.errors["empty_mask"][0]) == (True, 0)


def test_the_host_raises_with_the_lane_and_the_head(load):
    rig = Rig(load("gymnasium", masked(), "Game", heads=[2, 3], mask=[[1, 0], [0, 1, 1]]), 2, first_lane=4)
    with pytest.raises(envspec.EnvspecError, match="illegal action in lane 5, head 1"):
        rig.step([[0, 1], [0, 0]])
    assert rig.step([[0, 1], [0, 1]]).obs.tolist() == [[1], [1]]
    with pytest.raises(envspec.EnvspecError, match=r"empty mask.*lane 0, head 1, at step 0"):
        Rig(load("gymnasium", masked(), "Game", heads=[2, 3], mask=[[1, 0], [0, 0, 0]]), 2)
    with pytest.raises(envspec.EnvspecError, match=r"empty mask.*lane 0, head 0, at step 1"):
        Rig(load("gymnasium", masked(), "Game", stuck_at=1), 1).step([0])


def test_evaluation_obeys_the_mask_or_raises(load, kind):
    pipeline = load(kind, masked(), "Game", strict=True)
    policy = random_policy(pipeline.make_train().single_action_space)
    result = envspec.evaluate(pipeline, policy, episodes=5)["default"]
    assert (result.illegal_actions, result.mean.value) == (0, 4)
    with pytest.raises(envspec.EnvspecError, match="illegal action in episode 0"):
        envspec.evaluate(pipeline, lambda obs: np.zeros(len(obs), int), episodes=5)


def test_discrete_actions_are_one_hot_as_a_source_and_can_be_delayed(load, kind):
    body = "actions: {delay: 1}\nobservations: {policy: {terms: [{name: last, from: action}]}}"
    rig = Rig(load(kind, body, "Game"), 1)
    assert [rig.first.obs.tolist(), rig.step([2]).obs.tolist()] == [[[0, 0, 0]], [[0, 0, 1]]]


@pytest.mark.parametrize("key", ["scale: 2", "noise: {normal: {}}", "clip: [0, 1]", "order: [0]"])
def test_continuous_stages_are_refused_for_discrete_actions(load, kind, key):
    assert "needs continuous actions" in only_diagnostic(lambda: load(kind, f"actions: {{{key}}}", "Game")).message


def test_the_mask_and_its_heads_are_in_the_fingerprint(load):
    masked = "actions: {mask: {from: info.action_mask}}"
    cases = [("", [2, 3]), (masked, [2, 3]), (masked, [3, 2])]
    found = [load("gymnasium", body, "Game", heads=heads, mask=[[1] * n for n in heads]) for body, heads in cases]
    assert len({pipeline.layout.fingerprint for pipeline in found}) == 3


def test_a_mask_may_come_from_a_function(load, kind):
    rig = Rig(load(kind, f"actions: {{mask: {{from: '{ENVS[kind]}:legal'}}}}", "Game"), 1)
    assert [rig.first.action_mask.tolist(), rig.step([0]).action_mask.tolist()] == [[[1, 0, 0]], [[0, 1, 0]]]


def test_an_empty_mask_raises_from_evaluate_and_check_with_its_head(load, kind):
    pipeline = load(
        kind,
        "episode: {length: 4}\nactions: {mask: {from: info.action_mask}}",
        "Game",
        heads=[2, 3],
        mask=[[1, 0], [0, 0, 0]],
    )
    with pytest.raises(envspec.EnvspecError, match=r"empty mask.*episode 0, head 1, of default"):
        envspec.evaluate(pipeline, lambda obs: np.zeros((len(obs), 2), int), episodes=2)
    with pytest.raises(envspec.EnvspecError, match=r"empty mask.*lane 0, head 1, at step 1 of train"):
        envspec.check(pipeline)


def test_a_discrete_action_must_be_whole(load, kind):
    with pytest.raises(envspec.EnvspecError, match="not whole numbers"):
        Rig(load(kind, env="Game"), 1).step([1.7])
