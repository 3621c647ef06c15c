"""Takes someone else's env from its id to a checked package, and steps it beside the bare env."""

import json

import gymnasium
import numpy as np
from gymnasium import spaces
from helpers import cli

import envspec
from envspec.pipeline import program_of

STEPS = 250  # beyond the time limit of most toy-text and classic-control envs


def numbers(space, observation):
    """All the numbers of an observation by sorted key, with discrete values one-hot."""
    if isinstance(space, spaces.Dict):
        return np.concatenate(
            [numbers(space[key], observation[key]) for key in sorted(space.spaces) if key != "mission"]
        )
    return spaces.flatten(space, observation).astype(np.float32)


def first_difference(spec, env_id):
    """Step `nominal` beside the bare env, with its seeds and the same actions, over several episodes."""
    groups = {name: {"normalize": False} for name in program_of(envspec.load(spec)).spec.observations}
    raw = {"extends": spec.name, "wrappers": [{"factory": "odd_envs:KeepsSeed"}]} | (
        {"observations": groups} if groups else {}
    )
    (path := spec.with_name("raw.json")).write_text(json.dumps(raw))
    ours, bare = envspec.adapters.gymnasium.make_env(envspec.load(path), "nominal"), gymnasium.make(env_id)
    bare.action_space.seed(0)
    is_over = True
    for step in range(STEPS):
        if is_over:
            found = ours.reset(seed=step)
            expected = bare.reset(seed=ours.last_seed)
        else:
            action = bare.action_space.sample(
                *([mask] if (mask := expected[-1].get("action_mask")) is not None else [])
            )
            found, expected = ours.step(action), bare.step(action)
        is_over = any(expected[2:-1])
        seen = numbers(ours.observation_space, found[0]), numbers(bare.observation_space, expected[0])
        # Where an episode fails on its last step, Gymnasium sets both flags and envspec only `terminated`.
        if not np.array_equal(*seen) or found[1:-1][:2] != expected[1:-1][:2] or any(found[2:-1]) != is_over:
            return f"step {step}: {found[:-1]} against {expected[:-1]}"
    return None


def problem(env_id, folder):
    """What goes wrong on the way from an env's id to a checked package, or None."""
    import envspec.adapters.gymnasium  # noqa: F401

    spec = folder / "spec.yaml"
    for command in (["init", "gymnasium", env_id, "--out", spec], ["build", spec], ["check", spec]):
        if (result := cli(*command)).exit_code or "warning[" in result.output:
            return result.output
    return first_difference(spec, env_id)
