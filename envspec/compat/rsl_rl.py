"""Finds the rsl_rl runner that is calling an env, which its interface does not tell.

Only the call stack shows every runner. An extension of the stock class would miss a subclass with a `learn` of its
own, and could not see through a wrapper, so those would train unchecked or save no statistics.
"""

import inspect
import traceback

from rsl_rl.runners import OnPolicyRunner


def runner_being_made(env: object) -> OnPolicyRunner | None:
    """Find the runner that is asking an env for its observations in its `__init__`. It has no algorithm yet."""
    return _calling_runner("__init__", env)


def runner_starting_to_learn(env: object) -> OnPolicyRunner | None:
    """Find the runner that is asking an env for its observations at the start of its `learn`."""
    return _calling_runner("learn", env)


def _calling_runner(method: str, env: object) -> OnPolicyRunner | None:
    # rsl_rl's VecEnv has no `unwrapped`, so a wrapper is also known by passing the call on.
    askers: list[object] = [env]
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "get_observations":
            askers.append(frame.f_locals.get("self"))
        elif frame.f_code.co_name == method:
            runner = frame.f_locals.get("self")
            outer = getattr(runner, "env", None)
            inner = getattr(outer, "unwrapped", outer)
            if isinstance(runner, OnPolicyRunner) and any(inner is asker for asker in askers):
                return runner
    return None
