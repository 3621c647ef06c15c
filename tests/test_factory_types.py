"""A type checker follows a program on either engine, though only the spec's file says which one runs."""

import re
import subprocess
import sys

import pytest
from helpers import ROOT

PROGRAM = """
import gymnasium
import jax
import numpy as np

import envspec

pipeline = envspec.load("spec.yaml")
train, evaluation = pipeline.make_pair(8, 2)

obs, info = train.reset(seed=0)
obs, reward, terminated, truncated, info = train.step(train.action_space.sample())
envspec.save_stats("stats.json", train.stats)
vector: gymnasium.vector.VectorEnv[object, object, object] = evaluation
host: envspec.HostEnv = pipeline.make_eval("default", stats=train.stats)

on_jax: envspec.JaxEnv = pipeline.make_train(8)
state = train.reset(jax.random.key(0))
state = train.step(state, np.zeros((8, train.action_size)))
state = jax.jit(train.step)(state, np.zeros((8, 1)))
state = train.set_levels(state, {"payload": 0.5})
envspec.save_stats("stats.json", state.stats)

train.stepp(obs)  # wrong
train.reset(seed="0")  # wrong
state.rewards  # wrong
envspec.save_stats("stats.json", pipeline.make_eval())  # wrong
"""


@pytest.mark.slow
def test_only_the_wrong_lines_of_a_program_are_errors(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nmypy_path = {ROOT}\nfollow_imports = silent\ncache_dir = {ROOT}/.mypy_cache\n"
    )
    output = subprocess.run([sys.executable, "-m", "mypy", "program.py"], cwd=tmp_path, capture_output=True, text=True)
    errors = {int(line) for line in re.findall(r"^program.py:(\d+): error", output.stdout, re.MULTILINE)}
    wrong = {number for number, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}
    assert errors == wrong, output.stdout
