"""Picks the trainer for a spec, and says what a user should know of how it will train."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from envspec.adapters.groups import groups_by_role
from envspec.adapters.learner import rank_count
from envspec.adapters.refusals import require_fit
from envspec.adapters.trainers import LEARNING, TRAINERS, Trainer
from envspec.errors import EnvspecError, listing
from envspec.kinds.table import MODEL_KIND
from envspec.pipeline import Pipeline, program_of


def choose_trainer(pipeline: Pipeline, name: str | None) -> Trainer:
    """Check the trainer of a name, or find the first that takes the spec and is installed."""
    if name:
        _require_usable(TRAINERS[name], pipeline)
        return TRAINERS[name]

    reasons = []
    for trainer in LEARNING:
        try:
            _require_default_networks(trainer, pipeline)
            _require_usable(trainer, pipeline)
        except EnvspecError as error:
            reasons.append(f"\n  {trainer.name}: {error}")
        else:
            return trainer
    raise EnvspecError(f"no trainer here can train {pipeline.name}:{''.join(reasons)}")


def _require_usable(trainer: Trainer, pipeline: Pipeline) -> None:
    require_fit(trainer, pipeline)
    if rank_count() > 1 and not trainer.has_ranks:
        others = listing(other.title for other in LEARNING if other.has_ranks)
        raise EnvspecError(f"{trainer.title} does not train in several processes; use {others}, or leave torchrun out")

    actor = groups_by_role(pipeline.layout)["actor"]
    sees_all = trainer.groups == "all" and len(actor) == len(pipeline.layout.groups)
    if len(actor) > 1 and not (trainer.joins_groups or sees_all):
        raise EnvspecError(
            f"{trainer.title}'s actor cannot read just the groups {listing(actor)}; join them in a group `policy` "
            "under `observations`"
        )
    trainer.require_installed()


def _require_default_networks(trainer: Trainer, pipeline: Pipeline) -> None:
    """One who names the trainer may also configure other networks."""
    read = {name for names in groups_by_role(pipeline.layout).values() for name in names}
    shaped = sorted(name for name in read if len(pipeline.layout.group(name).shape) > 1)
    if shaped and not trainer.takes_any_shape:
        raise EnvspecError(f"its default networks take vectors, and the group {shaped[0]} is not one; flatten it")


def notes(pipeline: Pipeline, trainer: Trainer, device: str) -> Iterator[str]:
    """Say what the spec lacks, what of it this trainer leaves unused, and what would be faster."""
    program = program_of(pipeline)
    if program.spec.env.kind == MODEL_KIND and not program.spec.env.reward:
        yield "every reward is 0, so the policy has nothing to learn; give the spec a task under `env.reward`"

    groups = groups_by_role(pipeline.layout)
    if trainer.groups == "all" and groups["critic"] != groups["actor"]:
        yield f"{trainer.title}'s critic sees only what its actor does, so the group {groups['critic'][0]} is not used"

    space = program.plan(program.training).wiring.action_space
    if trainer.reach and isinstance(space, spaces.Box) and np.abs([space.low, space.high]).max() > trainer.reach:
        reach = f"[{-trainer.reach:g}, {trainer.reach:g}]"
        yield f"{trainer.title}'s policies act within {reach}, and the actions go further; use actions.scale"

    if program.kind.engine == "jax" and _jax_is_on_cpu() != (device == "cpu"):
        yield "only one of JAX and PyTorch finds the GPU, which slows training; install the other's build for CUDA"
    elif program.spec.env.kind == MODEL_KIND:
        yield from _faster_backends(program.spec.env.backend, trainer, device)


def _jax_is_on_cpu() -> bool:
    import jax

    return jax.default_backend() == "cpu"


def _faster_backends(backend: str, trainer: Trainer, device: str) -> Iterator[str]:
    # MJX keeps up with Warp where each step is called from Python.
    gains_by_warp = backend == "native" or (backend == "mjx" and trainer.engine == "jax")
    if device != "cpu" and gains_by_warp:
        yield f"on this GPU, warp would be faster than {backend}; try --set env.backend=warp"
    if device == "cpu" and backend != "native":
        yield f"without a GPU, native would be faster than {backend}; try --set env.backend=native with rsl_rl or sb3"
