"""Binds a spec to one env: training's, or that of the variants which have the same `env.kwargs`.

Each section resolves its own names, in the order of the table of sections. This module holds the results together.
"""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from envspec.compiler.readings import Reader
from envspec.compiler.tasks import bind_tasks
from envspec.compiler.wiring import make_wiring
from envspec.kinds.base import OpenedEnv
from envspec.sections.interface import BoundSection
from envspec.spec.diagnostics import Findings
from envspec.spec.models import SECTIONS, Spec
from envspec.spec.variants import Variant

Bound = TypeVar("Bound", bound=BoundSection)


class Binding:
    """A spec whose names have been resolved against one env.

    Attributes:
        spec: The validated spec.
        opened_env: The env.
        training: The settings of training, whose terms are bound to every env, as they fix the layout.
        variants: The variants that use this env. Training may be one of them.
        reader: Resolves each `from`, and remembers what the simulation must read for them.
        sections: The bound sections by their keys.
        tasks: The fixed tasks, if the spec has any.
        wiring: How the env's values reach the layout.
        robot: What the slots mean in this env's own model.
    """

    def __init__(
        self,
        spec: Spec,
        opened: OpenedEnv,
        training: Variant,
        variants: Sequence[Variant],
        findings: Findings,
        trained: "Binding | None" = None,
    ) -> None:
        """Bind every section.

        Args:
            spec: The validated spec.
            opened: The env.
            training: The settings of training.
            variants: The variants that use this env.
            findings: Collects the mistakes.
            trained: Training's binding, unless this is it.

        Raises:
            SpecError: With all that has been found, if there is an error among it.
        """
        self.spec, self.opened_env, self.training, self.variants = spec, opened, training, variants
        self.reader = Reader(opened)
        self.sections: dict[str, BoundSection] = {}
        for key, section in SECTIONS.items():
            self.sections[key] = pkgutil.resolve_name(section.binding)(self, findings)
        for variant in variants:
            if variant.length and (warning := opened.why_never_reached(variant.length * spec.episode.action_repeat)):
                findings.add(warning, ("episode", "length") if variant.length == training.length else variant.origin)
        self.tasks = None
        with findings.at("tasks"):
            self.tasks = bind_tasks(self)
        findings.raise_errors()
        self.wiring = make_wiring(self)
        self.robot = self.wiring.layout.robot
        if trained:  # a variant may change the model on purpose, and must still take training's statistics
            self.wiring = replace(self.wiring, layout=replace(self.wiring.layout, robot=trained.robot))
        for bound in self.sections.values():
            bound.review(findings)

    def section(self, bound_type: type[Bound]) -> Bound:
        """Find one of the bound sections.

        Args:
            bound_type: Its class. While the spec is being bound, only the earlier sections are there.

        Returns:
            The section.
        """
        return next(section for section in self.sections.values() if isinstance(section, bound_type))

    def episode_length(self, variant: Variant) -> int | None:
        """Find a variant's time limit.

        Args:
            variant: The variant, or training.

        Returns:
            The limit in policy steps: the spec's, or else the env's own. None if neither has one.
        """
        if variant.length:
            return variant.length
        limit = self.opened_env.limit
        return max(1, limit // self.spec.episode.action_repeat) if limit else self.opened_env.default_length
