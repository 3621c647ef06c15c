"""The table of trainers can be read without a trainer, names what exists, and decides what each adapter refuses."""

import importlib
import io
import os
import tomllib
import zipfile

# Ray reads these when it is imported. The last keeps it from ever starting by itself in this process.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import ROOT, python

import envspec
from envspec.adapters.loading import load_policy
from envspec.adapters.refusals import require_fit
from envspec.adapters.trainers import TRAINERS
from envspec.storage import Checkpoint, write_checkpoint

SPACES = {
    "continuous": spaces.Box(-1, 1, (2,)),
    "integer": spaces.Box(0, 3, (2,), np.int64),
    "discrete": spaces.Discrete(3),
    "from one": spaces.Discrete(3, start=1),
    "multi-discrete": spaces.MultiDiscrete([2, 3]),
    "nested": spaces.Dict(turn=spaces.Discrete(2), push=spaces.Box(-1, 1)),
}


class Idle(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, actions):
        self.action_space = SPACES[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {"legal": np.ones(3, bool)}

    def step(self, action):
        obs, info = self.reset()
        return obs, 0.0, False, False, info


def idle(space, **keys):
    env = {"kind": "gymnasium", "factory": f"{__name__}:Idle", "kwargs": {"actions": space}}
    return envspec.load({"version": 1, "name": "idle", "env": env} | keys)


def test_the_table_has_each_adapters_folder_and_imports_no_trainer_and_no_arrays():
    folders = {path.parent.name for path in (ROOT / "envspec/adapters").glob("*/__init__.py")}
    assert folders == TRAINERS.keys()
    python("import sys, envspec.adapters.trainers; assert not {'numpy', 'torch', 'jax', 'ray'} & sys.modules.keys()")


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(TRAINERS.keys() - {"garage"}))  # garage has a venv of its own
def test_a_row_names_what_exists(name):
    trainer = TRAINERS[name]
    assert trainer.factory in importlib.import_module(f"envspec.adapters.{name}").__all__
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(trainer.install.split("`")[1::2]) <= extras.keys()
    if trainer.loader:
        assert {"load", "code_to_run"} <= vars(importlib.import_module(trainer.loader)).keys()
    if trainer.exporter:
        assert callable(importlib.import_module(trainer.exporter).network)


@pytest.mark.parametrize(
    ("space", "keys", "takers"),
    [
        ("continuous", {}, "rsl_rl or SB3 or RLlib or garage"),
        ("integer", {}, "SB3 or RLlib or garage"),
        ("discrete", {}, "SB3 or RLlib or garage"),
        ("discrete", {"actions": {"mask": {"from": "info.legal"}}}, "SB3 or RLlib"),
        ("from one", {}, "SB3"),
        ("multi-discrete", {}, "SB3 or RLlib"),
        ("nested", {}, "RLlib"),
    ],
)
def test_a_trainer_that_cannot_take_the_actions_names_those_that_can(space, keys, takers):
    pipeline = idle(space, **keys)
    for trainer in TRAINERS.values():
        if trainer.title in takers:
            require_fit(trainer, pipeline)
            continue
        words = "needs the kind brax" if trainer.name == "brax" else f"{trainer.title}.*, or use {takers}$"
        with pytest.raises(envspec.EnvspecError, match=words):
            require_fit(trainer, pipeline)


@pytest.mark.parametrize("name", ["rllib", "os"])
def test_a_checkpoint_that_names_no_loader_is_refused(tmp_path, name):
    pipeline = idle("continuous")
    archive = io.BytesIO()
    zipfile.ZipFile(archive, "w").close()
    write_checkpoint(tmp_path / "policy.zip", Checkpoint(name, {}, pipeline.make_train().stats), archive)
    with pytest.raises(envspec.EnvspecError, match=f"adapter '{name}', and this release has Brax, rsl_rl, SB3;"):
        load_policy(tmp_path / "policy.zip", pipeline)


@pytest.mark.slow
def test_sb3s_adapter_refuses_by_its_row():
    from envspec.adapters import sb3

    with pytest.raises(envspec.EnvspecError, match=r"the actions are Dict.*or use RLlib"):
        sb3.make_pair(idle("nested"))
