"""Binds `episode` to an env."""

from envspec.episodes.life import CUTS
from envspec.episodes.stagger import STAGGER, StaggerStage
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.families import Uniform
from envspec.spec.variants import Variant


class BoundEpisode(BoundSection):
    """Checks the section's keys against the env's own action repeat and time limit."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        repeat = binding.opened_env.own_repeat
        if repeat != 1 and "action_repeat" not in binding.spec.episode.model_fields_set:
            message = f"the env's config asks for an action_repeat of {repeat}, which only the spec can apply"
            hint = f"write `episode: {{action_repeat: {repeat}}}`, or 1 if you mean that"
            findings.add(Mistake(Code.AMBIGUOUS, message, hint, binding.opened_env.recipe.path))
        if binding.spec.episode.stagger and not binding.episode_length(binding.training):
            message = "`stagger` takes a share of the time limit, and the env has none"
            findings.add(Mistake(Code.MISSING_KEY, message, "set episode.length", STAGGER, on_key=True))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        """Variants play whole episodes, and so do the checks."""
        length = self.binding.episode_length(variant)
        if self.binding.spec.episode.stagger and length and variant.training and not draft.used.is_shared:
            draft.draw(STAGGER, 1, Distribution.of(Uniform, (0, 1)), per="episode")
            draft.stages[CUTS] = StaggerStage(length)
