"""The public face of a compiled spec: `load`, and the `Pipeline` whose factories make the envs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from envspec.compiler.program import Program
from envspec.engines.compiled import CompiledSpec
from envspec.errors import EnvspecError, listing
from envspec.frontend import document
from envspec.layout.layout import Layout, summary_of
from envspec.pickling import reduced
from envspec.runtime import Runtime
from envspec.stats.statistics import Stats

if TYPE_CHECKING:
    from envspec.env_type import Env
else:
    Env = object  # the engines are imported only when an env is made


def load(
    path: str | os.PathLike[str] | Mapping[str, object], overrides: Mapping[str, object] | None = None
) -> Pipeline:
    """Read a spec and bind it to its env, which runs the code that the spec names.

    Args:
        path: The spec's file, or the spec itself as a mapping. A mapping's `extends` and modules are looked for from
            the working directory.
        overrides: Values by path, such as `{"randomize.payload.add": 3}`. They are merged last, as `extends` would.

    Returns:
        The pipeline. What the compiler has found that is no error is issued as Python warnings.

    Raises:
        SpecError: With every mistake that was found.
    """
    spec = path if isinstance(path, Mapping) else Path(path)
    pipeline = Pipeline(document.read(spec, overrides))
    for diagnostic in program_of(pipeline).warnings:
        warnings.warn(f"\n{diagnostic}", stacklevel=2)
    return pipeline


class Pipeline:
    """Training and every eval variant of one spec, all with the same layout. `envspec.load` makes one.

    The factories give a `JaxEnv` for the JAX kinds, such as brax, with the options `mesh` and `axis_name`; and a
    `gymnasium.vector.VectorEnv` for gymnasium, with `autoreset_mode`, `render_mode` and `workers`. The kind mujoco
    gives the same with `threads` in the place of `workers`, or with the backend mjx or warp a `JaxEnv`.
    """

    def __init__(self, source: document.Document) -> None:
        self._compiled = CompiledSpec(Program(source))

    @property
    def name(self) -> str:
        """The spec's `name`."""
        return program_of(self).spec.name

    @property
    def variants(self) -> tuple[str, ...]:
        """The names of the eval variants, with each point of a sweep."""
        return tuple(program_of(self).document.variants)

    @property
    def layout(self) -> Layout:
        """What a policy sees and does."""
        return program_of(self).layout

    def tasks(self, split: Literal["train", "test"]) -> range:
        """List the ids of one split's tasks.

        Raises:
            EnvspecError: If the spec has no `tasks`.
        """
        program = program_of(self)
        tasks = program.plan(program.training).tasks
        if not tasks:
            raise EnvspecError(f"there is no split {split!r}: the spec has no `tasks`")
        if split not in ("train", "test"):
            raise EnvspecError(f"there is no split {split!r}: use train or test")
        return tasks.split(split)

    def make_train(
        self,
        num_envs: int = 1,
        *,
        stats: Stats | None = None,
        first_lane: int = 0,
        resume: bool = False,
        **options: Any,
    ) -> Env:
        """Make the training env, which updates the normalization statistics.

        Args:
            stats: Statistics to go on from.
            first_lane: The number of the first lane. Envs with one seed and different lanes have different draws.
            resume: Whether to go on from the steps, the levels and the episodes in `stats` too, with any number of
                lanes. No episode's draws then come again, even with the same seed.
            **options: The engine's own.

        Raises:
            EnvspecError: If an argument is wrong.
            TypeError: If the engine does not have one of the options.
        """
        return self._compiled.make_env(None, num_envs, stats=stats, first_lane=first_lane, resume=resume, **options)

    def make_eval(
        self,
        variant: str = "default",
        num_envs: int = 1,
        *,
        stats: Stats | None = None,
        first_lane: int = 0,
        **options: Any,
    ) -> Env:
        """Make an eval env, which never changes the statistics and gives raw rewards.

        Args:
            stats: Training's statistics. They are needed by the first reset if the spec normalizes.
            first_lane: The number of the first lane.
            **options: The engine's own.

        Raises:
            EnvspecError: If there is no such variant, or an argument is wrong.
            TypeError: If the engine does not have one of the options.
        """
        name = program_of(self).variant(variant).name
        return self._compiled.make_env(name, num_envs, stats=stats, first_lane=first_lane, **options)

    def make_pair(
        self,
        num_envs: int = 1,
        num_eval_envs: int = 1,
        variant: str = "default",
        *,
        stats: Stats | None = None,
        first_lane: int = 0,
        resume: bool = False,
        **options: Any,
    ) -> tuple[Env, Env]:
        """Make the training env and an eval env. On the host, the second always reads the first's statistics.

        Args:
            stats: Statistics to go on from.
            first_lane: The number of the first lane of each.
            resume: As for `make_train`.
            **options: The engine's own, for both.

        Raises:
            EnvspecError: If there is no such variant, or an argument is wrong.
            TypeError: If the engine does not have one of the options.
        """
        evaluation = self.make_eval(variant, num_eval_envs, stats=stats, first_lane=first_lane, **options)
        train = self.make_train(num_envs, stats=stats, first_lane=first_lane, resume=resume, **options)
        self._compiled.engine.share_statistics(train, evaluation)
        return train, evaluation

    def make_runtime(self, stats: Stats | None = None, groups: Sequence[str] | None = None) -> Runtime:
        """Make the observation and action path for a control loop. A generated package makes one without the env.

        Args:
            stats: Training's statistics. They are needed if one of the groups is normalized.
            groups: The groups to compute. Default: the group `policy`, or all of them if there is none of that name.

        Raises:
            EnvspecError: If a group does not exist, or the statistics are missing or belong to another layout.
        """
        return Runtime(program_of(self).layout_for_robot, stats, groups)

    def __repr__(self) -> str:
        kind = program_of(self).spec.env.kind
        variants = listing(self.variants, 6)
        return f"<Pipeline {self.name} on {kind}: {summary_of(self.layout)}; variants {variants}>"

    def __reduce__(self) -> tuple[object, ...]:
        return reduced("Pipeline", document.to_pickled(program_of(self).document))


# The functions below are for envspec's own tools and adapters, and are no part of the public interface.


def from_pickled(data: dict[str, Any]) -> Pipeline:
    """Bind a pickled pipeline's spec again."""
    return Pipeline(document.from_pickled(data))


def compiled_spec(pipeline: Pipeline) -> CompiledSpec:
    """Return a pipeline's program with its engine."""
    return pipeline._compiled


def on_host(pipeline: Pipeline) -> Pipeline:
    """Return a pipeline with the same program, whose factories give Gymnasium vector envs whatever its kind."""
    if compiled_spec(pipeline).engine.name == "host":
        return pipeline
    hosted = object.__new__(Pipeline)
    hosted._compiled = CompiledSpec(program_of(pipeline), "host")
    return hosted


def program_of(pipeline: Pipeline) -> Program:
    """Return a pipeline's spec as it is bound to its env."""
    return pipeline._compiled.program
