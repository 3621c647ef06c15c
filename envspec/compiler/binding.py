"""Binds a spec to one env: training's, or that of the variants which have the same `env.kwargs`."""

import pkgutil
from collections.abc import Sequence
from dataclasses import replace

from envspec.compiler.tasks import bind_tasks
from envspec.compiler.wiring import make_wiring
from envspec.kinds.base import OpenedEnv
from envspec.sections.base.binding import Binding
from envspec.sections.table import SECTIONS, Spec
from envspec.spec.diagnostics import Findings
from envspec.spec.variants import Variant


def bind(
    spec: Spec,
    opened: OpenedEnv,
    training: Variant,
    variants: Sequence[Variant],
    findings: Findings,
    trained: Binding | None = None,
) -> Binding:
    """Let each section resolve its names, in the order of the table. For a variant's env, `trained` is training's."""
    binding = Binding(spec, opened, training, variants)
    for key, section in SECTIONS.items():
        bound_type = pkgutil.resolve_name(section.binding)
        binding.sections[key] = bound_type(binding, findings)
    _warn_of_unreached_lengths(binding, findings)

    binding.tasks = None
    with findings.at("tasks"):
        binding.tasks = bind_tasks(binding)
    findings.raise_errors()

    binding.wiring = make_wiring(binding)
    binding.robot = binding.wiring.layout.robot
    if trained:
        # A variant may change the model on purpose, and must still take training's statistics.
        layout = replace(binding.wiring.layout, robot=trained.robot)
        binding.wiring = replace(binding.wiring, layout=layout)

    for bound in binding.sections.values():
        bound.review(findings)
    return binding


def _warn_of_unreached_lengths(binding: Binding, findings: Findings) -> None:
    for variant in binding.variants:
        if not variant.length:
            continue
        env_steps = variant.length * binding.spec.episode.action_repeat
        warning = binding.opened_env.why_never_reached(env_steps)
        if warning:
            is_inherited = variant.length == binding.training.length
            findings.add(warning, ("episode", "length") if is_inherited else variant.origin)
