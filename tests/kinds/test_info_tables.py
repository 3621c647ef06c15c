"""Infos that are held by key must read as the envs gave them, and stack as Gymnasium stacks them."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from envspec.compat.gymnasium import add_lane_info
from envspec.kinds.infos import InfoTable, grouped

LANES = 9
VALUES = {
    "float": float,
    "int": int,
    "float32": np.float32,
    "flag": lambda number: number > 50,
    "array": lambda number: np.full(2, number),
    "nested": lambda number: {"a": np.float64(number), "b": (number, "x")},
}


def random_infos(rng, count):
    forms = [list(rng.permutation(list(VALUES))[: rng.integers(len(VALUES) + 1)]) for _ in range(2)]
    return [{key: VALUES[key](int(rng.integers(100))) for key in forms[rng.integers(2)]} for _ in range(count)]


def from_a_worker(infos, rows):
    return pickle.loads(pickle.dumps([group.packed() for group in grouped(infos, rows)]))


@pytest.mark.parametrize("seed", range(30))
def test_a_table_gives_the_last_info_of_each_lane(seed):
    rng = np.random.default_rng(seed)
    infos = random_infos(rng, LANES)
    table = InfoTable(from_a_worker(infos, np.arange(LANES)), LANES)
    for _ in range(seed % 3):
        rows = np.flatnonzero(rng.random(LANES) < 0.5)
        new = random_infos(rng, len(rows))
        table = table.updated(from_a_worker(new, rows))
        for row, info in zip(rows, new, strict=True):
            infos[row] = info

    assert data_equivalence(tuple(table), tuple(infos), exact=True)
    assert data_equivalence(tuple(table[row] for row in range(LANES)), tuple(infos), exact=True)

    env = gymnasium.vector.VectorEnv()
    env.num_envs = LANES
    expected = {}
    for row, info in enumerate(infos):
        add_lane_info(env, expected, info, row)
    assert table.all_keys == [key for key in expected if not key.startswith("_")]
    for key in table.all_keys:
        numbers = None if key in ("array", "nested") else (expected[key], expected[f"_{key}"])
        assert data_equivalence(table.numbers(key), numbers, exact=True)
