"""The manual's recipe for Atari scores whole games, in evaluation and in SB3's log."""

import re

import numpy as np
import pytest
import yaml
from helpers import ROOT

import envspec

pytestmark = pytest.mark.slow

FIRE = 1


@pytest.fixture
def spec():
    recipe = re.search(r'```yaml title="breakout.yaml"\n(.*?)```', (ROOT / "docs/trainers.md").read_text(), re.S)
    return yaml.safe_load(recipe[1])


def test_an_evaluated_episode_is_a_whole_game(spec):
    result = envspec.evaluate(envspec.load(spec), "random", 3)["default"]
    assert result.metrics["lives"].value == 0


def test_the_log_has_the_games_own_score_while_training_gets_clipped_rewards(spec):
    from envspec.adapters import sb3

    # An invader is worth 5 points or more. Gymnasium's wrapper counts them beneath all else.
    counter = {"factory": "gymnasium.wrappers:RecordEpisodeStatistics", "kwargs": {"stats_key": "game"}}
    spec["env"]["id"] = "ale_py:ALE/SpaceInvaders-v5"
    spec["wrappers"].insert(0, counter)
    train, _ = sb3.make_pair(envspec.load(spec))
    train.seed(0)
    assert train.reset().shape == (1, 84, 84, 4)
    rewards, done = [], [False]
    while not done[0]:
        _, reward, done, (info,) = train.step(np.array([FIRE]))
        rewards.append(reward[0])
    assert info["lives"] == 0 and info["episode"]["r"] == info["game"]["r"] > sum(rewards) > 0
    assert max(rewards) == 1
