"""Helpers that let one test run on both engines."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import envspec
from envspec.cli.commands import app
from envspec.pipeline import program_of

SUPPORT = Path(__file__).parent
TESTS = SUPPORT.parent
ROOT = TESTS.parent
EXAMPLES = ROOT / "examples"

ENVS = {"gymnasium": "host_envs", "brax": "jax_envs", "playground": "jax_envs"}

# The toy envs obey these values in an action's second slot.
END, NAN_STATE, NAN_REWARD, NAN_SENSOR = 100, 200, 300, 400

# An adaptive curriculum on a toy env that succeeds only while its mass is scaled by 0.62 to 2.46.
INTERVAL = """
episode: {length: 2}
randomize:
  mass: {target: body.mass, scale: {uniform: [0.2, 3]}}
signals: {drawn: {from: param.mass}, fits: 0.62 < drawn < 2.46}
metrics: {success: {from: signal.fits}}
curriculum:
  frontier: {of: [mass], adaptive: {metric: success, above: 0.8, below: 0.5, episodes: 20}}
"""


def spec_text(kind, body="", env="Toy", **kwargs):
    factory = env if ":" in env else f"{ENVS[kind]}:{env}"
    header = json.dumps({"kind": kind, "factory": factory, "kwargs": kwargs})
    return f"version: 1\nname: toy\nenv: {header}\n{textwrap.dedent(body)}"


def only_diagnostic(make):
    with pytest.raises(envspec.SpecError) as caught:
        make()
    (diagnostic,) = caught.value.diagnostics
    return diagnostic


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def python(code, *arguments, cwd=None, **variables):
    """Run code in a new process that can import the toy envs, and return what it prints."""
    environment = os.environ | {"PYTHONPATH": str(SUPPORT)} | variables
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commands(*values):
    """Actions for a toy env, one lane for each value."""
    return np.array([[0, value] for value in values], np.float32)


def _to_numpy(tree):
    if isinstance(tree, dict):
        return {key: _to_numpy(value) for key, value in tree.items() if not key.startswith("_")}
    return None if tree is None else np.array(tree)


class Rig:
    """Either engine's env with same-step resets, giving NumPy views with the fields of the JAX state."""

    def __init__(self, pipeline, lanes, variant=None, seed=0, tasks=None, **options):
        self.on_host, self.lanes = program_of(pipeline).kind.engine == "host", lanes
        options |= {"autoreset_mode": "same_step"} if self.on_host else {}
        self.env = pipeline.make_eval(variant, lanes, **options) if variant else pipeline.make_train(lanes, **options)
        self.first = self.reset(seed, tasks)

    def reset(self, seed, tasks=None):
        if self.on_host:
            obs, info = self.env.reset(seed=seed, options=None if tasks is None else {"tasks": tasks})
            return self._host_view(obs, np.zeros(self.lanes), *np.zeros((2, self.lanes), bool), info)
        import jax

        self.state = self.env.reset(jax.random.key(seed), tasks=tasks)
        return self._jax_view()

    def step(self, action=None):
        space = self.env.single_action_space
        action = np.zeros((self.lanes, *space.shape), space.dtype) if action is None else np.asarray(action)
        if self.on_host:
            return self._host_view(*self.env.step(action))
        self.state = self.env.step(self.state, action)
        return self._jax_view()

    def set_levels(self, levels):
        if self.on_host:
            self.env.set_levels(levels)
        else:
            self.state = self.env.set_levels(self.state, levels)

    def run(self, steps):
        return [self.step() for _ in range(steps)]

    def _jax_view(self):
        names = "obs reward terminated truncated done final_obs params action_mask task metrics errors episode_return"
        levels = {path: tuple(map(float, pair)) for path, pair in self.state.levels.items()}
        return SimpleNamespace(
            stats=self.state.stats, levels=levels, **{n: _to_numpy(getattr(self.state, n)) for n in names.split()}
        )

    def _host_view(self, obs, reward, terminated, truncated, info):
        final, last = _to_numpy(obs), info.get("final_info", {})
        for lane in np.flatnonzero(terminated | truncated):
            for name in final if isinstance(final, dict) else [None]:
                (final[name] if name else final)[lane] = (
                    info["final_obs"][lane][name] if name else info["final_obs"][lane]
                )
        return SimpleNamespace(
            obs=obs,
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            done=terminated | truncated,
            final_obs=final,
            params=_to_numpy(info["params"]),
            action_mask=info.get("action_mask"),
            task=info.get("task"),
            metrics=_to_numpy(last.get("metrics", {})),
            episode_return=last.get("episode_return"),
            errors=self.env.errors,
            stats=self.env.stats,
            levels=self.env.levels,
        )


def series(views, field):
    return np.array([getattr(view, field) for view in views])


def twin(kind, name):
    """The factory of one of the envs in engine_envs.py, for a kind."""
    return f"engine_envs:{name}" if kind == "gymnasium" else f"engine_envs:Jax{name}"
