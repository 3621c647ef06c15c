"""Binds `rewards`, which needs nothing of the env."""

from envspec.sections.base.binding import BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.spec.variants import Variant
from envspec.stages.reward_shaping import RewardShaping


class BoundRewards(BoundSection):
    """Shapes the rewards of the training env. Those of variants, and those that the checks compare, stay raw."""

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        if not variant.training or draft.used.is_shared:
            return
        rewards = self.binding.spec.rewards
        normalize = (rewards.normalize.gamma, rewards.normalize.clip) if rewards.normalize else None
        draft.rewards = RewardShaping(rewards.scale, normalize, rewards.clip)
