"""Binds `episode` to an env."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envspec.sections.interface import BoundSection
from envspec.spec.diagnostics import Code, Findings, Mistake

if TYPE_CHECKING:
    from envspec.compiler.binding import Binding


class BoundEpisode(BoundSection):
    """Warns if the env expects an action repeat that the spec does not give it."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        repeat = binding.source.own_repeat
        if repeat != 1 and "action_repeat" not in binding.spec.episode.model_fields_set:
            message = f"the env's config asks for an action_repeat of {repeat}, which only the spec can apply"
            hint = f"write `episode: {{action_repeat: {repeat}}}`, or 1 if you mean that"
            findings.add(Mistake(Code.AMBIGUOUS, message, hint, binding.source.recipe.path))
