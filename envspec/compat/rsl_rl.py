"""Finds the rsl_rl runner that is calling an env, which its interface does not tell."""

import inspect

from rsl_rl.runners import OnPolicyRunner


def runner_starting_to_learn(env: object) -> OnPolicyRunner | None:
    """Find the runner that is asking an env for its observations at the start of its `learn`.

    Args:
        env: The env.

    Returns:
        The runner, or None if the present call comes from anywhere else.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "learn" and isinstance(runner := frame.f_locals.get("self"), OnPolicyRunner):
            return runner if getattr(runner.env, "unwrapped", None) is env else None
    return None
