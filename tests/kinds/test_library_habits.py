"""Habits of other people's envs that would give a wrong result, or a message that helps nobody."""

import pytest
from helpers import cli, only_diagnostic

import envspec

pytestmark = pytest.mark.slow


def load(env, **sections):
    return envspec.load({"version": 1, "name": "habit", "env": env} | sections)


def test_an_opponents_illegal_move_gives_the_policy_no_win():
    env = {"kind": "pgx", "id": "tic_tac_toe", "opponent": "library_envs:always_the_centre"}
    policy = envspec.Policy(lambda obs, mask, key, carry: (mask.argmax(axis=1), carry))
    report = envspec.evaluate(
        load(env, actions={"mask": {"from": "info.action_mask"}}), policy, 64, variants=["default"]
    )
    episodes = report["default"].episodes
    # Three in a row take three moves, and an opponent that goes on playing wins some games.
    assert episodes.lengths[episodes.returns == 1].min() == 3 and (episodes.returns == -1).any()


def test_a_gymnax_env_that_shows_its_share_of_the_time_refuses_a_longer_episode():
    chain = {"kind": "gymnax", "id": "DiscountingChain-bsuite"}
    assert "max_steps_in_episode in env.kwargs" in only_diagnostic(lambda: load(chain, episode={"length": 101})).hint
    assert load(chain | {"kwargs": {"max_steps_in_episode": 101}}).make_train().episode_length == 101
    assert load({"kind": "gymnax", "id": "CartPole-v1"}, episode={"length": 900}).make_train().episode_length == 900


def test_fetchs_failed_assertion_is_explained(tmp_path):
    result = cli("init", "gymnasium", "gymnasium_robotics:FetchReach-v4", "--out", tmp_path / "spec.yaml")
    assert result.exit_code == 1 and "PYTHONOPTIMIZE=1" in result.stderr
