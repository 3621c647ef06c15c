"""The keys of `episode`. A variant's `episode.length` is no distribution, so `frontend.lineage` applies it."""

from typing import Literal

from envspec.sections.base.model import Section
from envspec.spec.fields import Count, Flag, Model, doc


class Episode(Model):
    """When episodes end."""

    length: Count | None = doc("The time limit in policy steps. Default: the registry's, over `action_repeat`.")
    action_repeat: Count = doc("Env steps for each policy step.", 1, le=10_000)
    stagger: Flag = doc("Cut each training lane's first episode short, so that lanes do not reset together.", False)
    on_nan: Literal["terminate", "error"] = doc(
        "What a NaN or an infinity does. A JAX env cannot raise, so it terminates and counts.", "terminate"
    )


class EpisodeSection(Section[None]):
    """Declares `episode`."""

    key = "episode"
    binding = "envspec.sections.episode.binding:BoundEpisode"
