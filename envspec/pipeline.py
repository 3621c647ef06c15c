"""A compiled spec, and the factories of its envs."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from envspec.compiler.program import Program
from envspec.errors import EnvspecError, listing
from envspec.plan.layout import Layout
from envspec.runtime import Runtime
from envspec.spec import document
from envspec.spec.variants import Variant
from envspec.stages.statistics import Stats

if TYPE_CHECKING:
    from envspec.engines.common import Runner


def load(path: str | os.PathLike[str]) -> Pipeline:
    """Read a spec and bind it to its env, which runs the code that it names. Raises `SpecError`."""
    pipeline = Pipeline(document.read(Path(path)))
    for diagnostic in pipeline._program.warnings:
        warnings.warn(f"\n{diagnostic}", stacklevel=2)
    return pipeline


class Pipeline:
    """Training and every eval variant of one spec, all with the same layout. `envspec.load` makes one.

    The factories give a `JaxEnv` for the kinds brax and playground, with the options `mesh` and `axis_name`; and a
    `gymnasium.vector.VectorEnv` for gymnasium, with `autoreset_mode`, `render_mode` and `workers`.
    """

    def __init__(self, source: document.Document) -> None:
        self._program = Program(source)
        self._on_host = source.spec.env.kind == "gymnasium"
        self._runners: dict[Hashable, Runner] = {}

    @property
    def name(self) -> str:
        return self._program.spec.name

    @property
    def variants(self) -> tuple[str, ...]:
        return tuple(self._program.document.variants)

    @property
    def layout(self) -> Layout:
        return self._program.layout

    def tasks(self, split: Literal["train", "test"]) -> range:
        """The ids of one split's tasks."""
        tasks = self._program.plan(self._program.training).tasks
        if not tasks or split not in ("train", "test"):
            raise EnvspecError(
                f"there is no split {split!r}: " + ("use train or test" if tasks else "the spec has no `tasks`")
            )
        return tasks.split(split)

    def make_train(self, num_envs: int = 1, *, stats: Stats | None = None, first_lane: int = 0, **options: Any) -> Any:
        """The training env. It goes on from `stats`; its lanes are numbered from `first_lane`."""
        return self._make(self._program.training, num_envs, stats, first_lane, options)

    def make_eval(
        self,
        variant: str = "default",
        num_envs: int = 1,
        *,
        stats: Stats | None = None,
        first_lane: int = 0,
        **options: Any,
    ) -> Any:
        """An eval env. It normalizes with `stats`, and never changes them."""
        return self._make(self._program.variant(variant), num_envs, stats, first_lane, options)

    def make_pair(
        self,
        num_envs: int = 1,
        num_eval_envs: int = 1,
        variant: str = "default",
        *,
        stats: Stats | None = None,
        first_lane: int = 0,
        **options: Any,
    ) -> tuple[Any, Any]:
        """The training env and an eval env. On the host, the second always reads the first's statistics."""
        evaluation = self.make_eval(variant, num_eval_envs, stats=stats, first_lane=first_lane, **options)
        train = self.make_train(num_envs, stats=stats, first_lane=first_lane, **options)
        if self._on_host:
            evaluation._batch.teacher = train._batch
        return train, evaluation

    def make_runtime(self, stats: Stats | None = None, groups: Sequence[str] | None = None) -> Runtime:
        """The observation and action path for a control loop. A generated package makes one without the env."""
        return Runtime(self.layout, stats, groups)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self._program.document,)

    def _make_either(self, variant: str | None, num_envs: int = 1, **options: Any) -> Any:
        """A variant's env or, without one, training's."""
        return self.make_train(num_envs, **options) if variant is None else self.make_eval(variant, num_envs, **options)

    def _require_engine(self, user: str, on_host: bool) -> None:
        if on_host != self._on_host:
            kinds = "gymnasium" if on_host else "brax or playground"
            raise EnvspecError(
                f"{user} needs the kind {kinds}, and {self.name} has {self._program.spec.env.kind}; "
                "write a spec that extends it and changes `env`"
            )

    def _make(
        self, variant: Variant, num_envs: int, stats: Stats | None, first_lane: int, options: dict[str, Any]
    ) -> Any:
        engine: Any
        if self._on_host:
            from envspec.engines.host.vector import HostEnv as engine  # noqa: N813
        else:
            from envspec.engines.jax.env import JaxEnv as engine  # noqa: N813
        known = [name for name, p in inspect.signature(engine).parameters.items() if p.kind is p.KEYWORD_ONLY]
        if unknown := options.keys() - known:
            raise TypeError(
                f"the {self._program.spec.env.kind} kind has no option {listing(unknown)}; it has {listing(known)}"
            )
        return engine(
            self._program.plan(variant), self._program.source(variant), num_envs, stats, first_lane, **options
        )

    @contextmanager
    def _lockstep(self, lanes: int) -> Iterator[Any]:
        """A function from a variant to the `Runner` of its family. JAX's are kept, with their compiled code."""
        runners: dict[Hashable, Runner] = {} if self._on_host else self._runners

        def close() -> None:
            while self._on_host and runners:
                runners.popitem()[1].close()

        def runner(variant: Variant) -> Runner:
            if (family := self._program.family(variant)) not in runners:
                close()
                runners[family] = self._new_runner(variant, lanes)
            return runners[family]

        try:
            yield runner
        finally:
            close()

    def _new_runner(self, variant: Variant, lanes: int) -> Runner:
        plan, source = self._program.family_plan(variant), self._program.source(variant)
        if self._on_host:
            from envspec.engines.host.runner import HostRunner

            return HostRunner(plan, source, lanes)
        from envspec.engines.jax.runner import JaxRunner

        return JaxRunner(plan, source)  # type: ignore[arg-type]
