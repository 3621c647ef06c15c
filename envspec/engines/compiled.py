"""A program with the engine that runs it. This is what a `Pipeline` holds, and what envspec's tools work on."""

import importlib
import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from envspec.compiler.program import Program
from envspec.engines.base import Engine, Runner
from envspec.errors import EnvspecError, listing
from envspec.kinds.table import KINDS, MODEL_KIND, EngineName
from envspec.plan.plan import Plan
from envspec.spec.variants import Variant


class CompiledSpec:
    """Makes the envs and the runners of a program's variants."""

    def __init__(self, program: Program, engine: EngineName | None = None) -> None:
        """By default the engine is that of the kind, though the host can run any. It is imported when it is needed."""
        self.program = program
        self._engine = engine or program.kind.engine
        self._kept_runners: dict[Hashable, Runner] = {}

    @property
    def engine(self) -> Engine:
        return importlib.import_module(f"envspec.engines.{self._engine}.engine").ENGINE

    def require_engine(self, name: EngineName, user: str) -> None:
        """Refuse a spec whose kind runs on the other engine. `user` is what needs this one, in words."""
        if self.program.kind.engine == name:
            return
        spec = self.program.spec
        if spec.env.kind == MODEL_KIND:
            backends = {"native": KINDS[MODEL_KIND], **(KINDS[MODEL_KIND].other_backends or {})}
            backend = next(key for key, kind in backends.items() if kind.engine == name)
            hint = (
                f"add --set env.backend={backend}, or in Python load it with overrides={{'env.backend': '{backend}'}}"
            )
            raise EnvspecError(f"{user} needs the backend {backend}, and {spec.name} has {spec.env.backend}; {hint}")

        kinds = [key for key, kind in KINDS.items() if kind.engine == name and not kind.other_backends]
        others = f", or another JAX kind ({', '.join(kinds[2:])})" if kinds[2:] else ""
        hint = "write a spec that extends it and changes `env`"
        raise EnvspecError(
            f"{user} needs the kind {' or '.join(kinds[:2])}{others}, and {spec.name} has {spec.env.kind}; {hint}"
        )

    def make_env(self, variant: str | None, num_envs: int = 1, **options: Any) -> Any:
        """Make a `HostEnv` or a `JaxEnv` for an eval variant, or with None for training."""
        plan = self.program.plan(self.program.variant_or_training(variant))
        return self.make_env_with(plan, variant, num_envs, options)

    def make_env_with(self, plan: Plan, variant: str | None, num_envs: int, options: dict[str, Any]) -> Any:
        """Do as `make_env` does, for an adapter that has added to the variant's plan."""
        program = self.program
        env_type = self.engine.env_type
        known = [name for name, p in inspect.signature(env_type).parameters.items() if p.kind is p.KEYWORD_ONLY]
        known += [name for name, _, _ in program.kind.options]
        unknown = options.keys() - {"stats", "first_lane", *known}
        if unknown:
            raise TypeError(
                f"the {program.spec.env.kind} kind has no option {listing(unknown)}; it has {listing(known)}"
            )
        return env_type(plan, program.opened_env(program.variant_or_training(variant)), num_envs, **options)

    @contextmanager
    def runners(self, lanes: int, renders: bool = False) -> Iterator[Callable[[Variant], Runner]]:
        """Yield a function from a variant to a runner, which the variants of each family share.

        A runner that holds envs is closed when another family's is asked for, and at the end of the block. A pure one
        is kept as long as the pipeline, with its compiled code.
        """
        is_pure = self.engine.is_pure
        made = self._kept_runners if is_pure else {}

        def close() -> None:
            while made and not is_pure:
                made.popitem()[1].close()

        def runner_for(variant: Variant) -> Runner:
            family = self.program.family(variant)
            if family not in made:
                close()
                made[family] = self.new_runner(variant, lanes, renders)
            return made[family]

        try:
            yield runner_for
        finally:
            close()

    def new_runner(self, variant: Variant, lanes: int, renders: bool = False) -> Runner:
        """Make a runner for a variant's family that nothing else uses. The caller must close it."""
        plan = self.program.family_plan(variant)
        return self.engine.make_runner(plan, self.program.opened_env(variant), lanes, renders)
