"""A run goes on from its levels, however the spec now spells their paths."""

import warnings

import pytest
from bare_models import task

BODY = """
randomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}}
commands: {goal: {values: {x: {uniform: [0, 1]}, y: {uniform: [0, 1]}}}}
observations: {policy: {terms: [{name: goal, from: command.goal}]}}
curriculum: {wide: {of: %s, level: 0}}
"""
X, Y = "commands.goal.values.x", "commands.goal.values.y"


def resumed(saved, paths):
    first = task(BODY % list(saved)).make_train(1)
    first.set_levels(saved)
    return task(BODY % list(paths)).make_train(1, stats=first.stats, resume=True).levels


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ({"m": 0.8}, {"randomize.m": 0.8}),
        ({"randomize.m.scale": 0.8}, {"m": 0.8, X: 0}),
        ({"commands.goal": 0.8}, {X: 0.8, Y: 0.8}),
        ({X: 0.8, Y: 0.6}, {"commands.goal": 0.6}),
    ],
)
def test_levels_follow_the_draws_that_a_path_names(saved, expected):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert resumed(saved, expected) == {path: (level, level) for path, level in expected.items()}


def test_a_path_that_is_gone_is_named():
    with pytest.warns(UserWarning, match=f"levels for {X}, which"):
        assert resumed({"m": 0.8, X: 0.5}, ["m"]) == {"m": (0.8, 0.8)}
