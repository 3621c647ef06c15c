"""A confirmed worst case, as `Report.worst` and results.json have it."""

from typing import TypedDict

from envspec.evaluation.intervals import EstimateData


class WorstValue(TypedDict):
    """One path of a worst case.

    Attributes:
        value: A number, one for each element, or a tile's name. It is None where the variant draws as training does.
        trained: Training's distribution, in words.
        effect: How the mean changes if the path is held, and not drawn, while all the others are held.
    """

    path: str
    value: float | dict[str, float] | str | None
    trained: str
    matters: bool
    effect: EstimateData


class WorstCase(TypedDict):
    """The values that are worst for one policy.

    Attributes:
        variant: Its name in worst.yaml.
        mean: The mean of what is judged by, over `episodes` episodes that the search has not seen.
        change: The mean difference from default, episode by episode, if that was evaluated.
        spoiled_episodes: How many of them had a fault that fails a variant.
        values: Every path that was searched, with the largest effect first.
        joint_effect: That of all the paths together which do not matter alone, if it is clear.
    """

    policy: str
    variant: str
    mean: EstimateData
    change: EstimateData | None
    episodes: int
    spoiled_episodes: int
    search_episodes: int
    values: list[WorstValue]
    joint_effect: EstimateData | None
