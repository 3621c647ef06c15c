"""The one table of trainers: what each needs and takes, and how it trains, loads and exports.

A row names modules and imports none, so the table can be read where no trainer is installed. `refusals` holds a spec
against a row, `envspec train` picks one that fits, and `loading` and the export go by what a checkpoint names.
"""

import importlib
from dataclasses import dataclass
from typing import Any, Literal, get_args

from envspec.errors import EnvspecError, listing
from envspec.kinds.table import EngineName
from envspec.libraries import how_to_install

Actions = Literal["continuous", "integer", "discrete", "multi-discrete", "multi-binary", "nested"]
"""The types of action space. The first two are boxes, and the last is a dict or a tuple."""


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """One trainer and its adapter.

    Attributes:
        name: The adapter's folder, which its checkpoints name too.
        title: What messages call the trainer.
        packages: The modules that must be installed for it.
        install: How to get them.
        factory: The adapter's function that makes the training env, or the arguments of the training function.
        engine: The engine that the spec's kind must run on, or None for either.
        counts_from_zero: Whether the spec's discrete actions must start at 0.
        reach: Its policies' actions stay within this distance of 0. None if they follow the action space.
        takes_masks: Whether any of its algorithms can be given `actions.mask`.
        groups: Whether each of its networks chooses its groups, its actor sees them all, or it takes one array.
        joins_groups: Whether one of its networks can read several groups that are chosen.
        takes_any_shape: Whether its default networks take groups that are not vectors, such as images.
        has_ranks: Whether several processes can train one policy under `torchrun`.
        learner: The module whose `Learner` runs its PPO for `envspec train`, or None if that does not.
        loader: The module with `load` and `code_to_run` for its checkpoints, or None if the commands read none.
        exporter: The module whose `network` puts such a checkpoint's policy into a graph, or None.
    """

    name: str
    title: str
    packages: tuple[str, ...]
    install: str
    factory: str
    engine: EngineName | None = None
    actions: tuple[Actions, ...]
    counts_from_zero: bool = False
    reach: float | None = None
    takes_masks: bool = False
    groups: Literal["chosen", "all", "one"]
    joins_groups: bool = False
    takes_any_shape: bool = False
    has_ranks: bool = False
    learner: str | None = None
    loader: str | None = None
    exporter: str | None = None

    @property
    def factory_path(self) -> str:
        """The factory's full name."""
        return f"envspec.adapters.{self.name}.{self.factory}"

    def learner_class(self) -> Any:
        """Import its `Learner`."""
        return importlib.import_module(str(self.learner)).Learner

    def require_installed(self) -> None:
        """Import the trainer, or say how to install it."""
        try:
            for package in self.packages:
                importlib.import_module(package)
        except ImportError as error:
            raise EnvspecError(f"this needs {self.title} ({error}): {self.install}") from error


BRAX = Trainer(
    name="brax",
    title="Brax",
    packages=("brax",),
    install=how_to_install(),
    factory="ppo",
    engine="jax",
    actions=("continuous",),
    reach=1,
    groups="chosen",
    learner="envspec.adapters.brax.learner",
    loader="envspec.adapters.brax.checkpoints",
    exporter="envspec.export.brax",
)
RSL_RL = Trainer(
    name="rsl_rl",
    title="rsl_rl",
    packages=("rsl_rl.env",),
    install=how_to_install("rsl-rl"),
    factory="make_env",
    actions=("continuous",),
    groups="chosen",
    joins_groups=True,
    has_ranks=True,
    learner="envspec.adapters.rsl_rl.learner",
    loader="envspec.adapters.rsl_rl.checkpoints",
    exporter="envspec.export.rsl_rl",
)
SB3 = Trainer(
    name="sb3",
    title="SB3",
    packages=("stable_baselines3.common.vec_env",),
    install=how_to_install("sb3"),
    factory="make_pair",
    actions=("continuous", "integer", "discrete", "multi-discrete", "multi-binary"),
    takes_masks=True,
    groups="all",
    takes_any_shape=True,
    learner="envspec.adapters.sb3.learner",
    loader="envspec.adapters.sb3.checkpoints",
    exporter="envspec.export.sb3",
)
RLLIB = Trainer(
    name="rllib",
    title="RLlib",
    packages=("ray.rllib", "torch"),
    install=how_to_install("rllib"),
    factory="configure",
    actions=get_args(Actions),
    counts_from_zero=True,
    takes_masks=True,
    groups="all",
)
GARAGE = Trainer(
    name="garage",
    title="garage",
    packages=("akro", "garage.experiment", "garage.sampler"),
    install="envspec has no extra for it; tests/garage/run.sh in its repository installs garage 2021.3.0",
    factory="TaskSampler",
    engine="host",
    actions=("continuous", "integer", "discrete"),
    counts_from_zero=True,
    groups="one",
)

TRAINERS = {trainer.name: trainer for trainer in (BRAX, RSL_RL, SB3, RLLIB, GARAGE)}
LEARNING = (RSL_RL, BRAX, SB3)
"""The trainers with a `learner`, in the order in which `envspec train` tries them."""


def module_for(job: Literal["loader", "exporter"], name: str, path: object) -> Any:
    """Import the loader or the exporter of the trainer that the checkpoint at `path` names."""
    module = getattr(TRAINERS.get(name), job, None)
    if module is None:
        raise EnvspecError(
            f"{path} was saved by the adapter {name!r}, and this release has {titles_with(job)}; "
            "upgrade envspec to read it"
        )
    importlib.import_module(f"envspec.adapters.{name}")  # which says what to install, if the trainer is missing
    return importlib.import_module(module)


def titles_with(job: Literal["loader", "exporter"]) -> str:
    """List the trainers that have a loader, or an exporter, for a message."""
    return listing(trainer.title for trainer in TRAINERS.values() if getattr(trainer, job))
