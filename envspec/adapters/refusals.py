"""The refusals that several adapters share: a spec that a trainer does not take, and a model that would undo it."""

from collections.abc import Iterable

import numpy as np
from gymnasium import spaces

from envspec.adapters.trainers import TRAINERS, Trainer
from envspec.errors import EnvspecError
from envspec.layout.layout import ActionLayout
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.plan.plan import Plan


def require_fit(trainer: Trainer, pipeline: Pipeline) -> None:
    """Refuse a spec whose kind, actions or mask the trainer's row rules out."""
    if trainer.engine:
        compiled_spec(pipeline).require_engine(trainer.engine, f"training with {trainer.title}")
    problem = _action_problem(trainer, pipeline)
    if not problem:
        return
    engine = program_of(pipeline).kind.engine
    others = [
        other.title
        for other in TRAINERS.values()
        if other.engine in (None, engine) and not _action_problem(other, pipeline)
    ]
    raise EnvspecError(f"{problem}, or use {' or '.join(others) or 'the env of make_train'}")


def _action_problem(trainer: Trainer, pipeline: Pipeline) -> str | None:
    actions = pipeline.layout.actions
    if _type_of(actions) not in trainer.actions:
        program = program_of(pipeline)
        space = program.plan(program.training).wiring.action_space
        return (
            f"the actions are {space}, and {trainer.title} takes only {', '.join(trainer.actions)} actions; "
            "convert them in one of the spec's `wrappers`"
        )
    if trainer.counts_from_zero and any(first for first, _ in actions.levels or ()):
        return f"{trainer.title} counts discrete actions from 0, and {pipeline.name} does not; wrap its env"
    if actions.masked and not trainer.takes_masks:
        return f"{trainer.title}'s policies cannot be given actions.mask; remove it"
    if trainer.reach and actions.range and max(map(abs, actions.range)) > trainer.reach:
        reach = f"[{-trainer.reach:g}, {trainer.reach:g}]"
        low, high = actions.range
        return (
            f"{trainer.title}'s policies act within {reach}, and would never use the rest of [{low:g}, {high:g}]; "
            f"set actions.range to {reach} and widen the controls with actions.scale and actions.offset"
        )
    return None


def _type_of(actions: ActionLayout) -> str:
    """Name an action space as the table's `Actions` does."""
    if actions.kind != "box":
        return actions.kind.replace("_", "-")
    return "continuous" if np.dtype(actions.dtype).kind == "f" else "integer"


def stretch_problem(plan: Plan, model: str) -> str | None:
    """Say what a model that stretches its output from [-1, 1] over the action space would undo, if anything.

    Without `actions.range`, that space is whatever the scale and the offset map onto the env's bounds. So such a model
    reaches the same controls with any scale and any offset.
    """
    actions = plan.layout.actions
    space = plan.wiring.action_space
    if actions.range or not isinstance(space, spaces.Box):
        return None
    is_bounded = space.bounded_below & space.bounded_above
    low = space.low[is_bounded]
    high = space.high[is_bounded]
    undone = []
    if actions.scale and not np.allclose(high - low, 2, atol=1e-4):
        undone.append("actions.scale")
    if actions.offset and not np.allclose(high + low, 0, atol=1e-4):
        undone.append("actions.offset")
    if not undone:
        return None
    return (
        f"{model} stretches its output over the whole action space, which would undo {' and '.join(undone)}; "
        "give the policy a space of its own, as with `actions.range: [-1, 1]`"
    )


def refuse_trials(plan: Plan, clearing: str) -> None:
    """Refuse trials of several episodes for a recurrent model. `clearing` says who clears whose state."""
    if plan.trial > 1:
        raise EnvspecError(
            f"{clearing} after each episode, and `tasks.episodes` asks to keep it for {plan.trial}; "
            "set that to 1, or use a policy without a state"
        )


def drawn_outside_model(plan: Plan) -> list[str]:
    """Name the keys whose draws change the env's own attributes, and not its physics model."""
    keys = [f"randomize.{edit.name}" for edit in plan.edits if not edit.is_in_model]
    if plan.tasks and plan.tasks.objects:
        keys.append("tasks.from")
    return keys


def refusal(heading: str, problems: Iterable[str]) -> EnvspecError:
    """Make one error with a line for each problem."""
    return EnvspecError("\n  ".join([f"{heading}:", *problems]))
