"""Lets the lanes that start and the lanes that step share one pass through the stages, which is a shortcut for speed.

With Gymnasium's next-step reset, nearly every step of a large batch starts a few lanes, and NumPy takes as long for
three lanes as for a hundred. If an episode remembers nothing but its frames, its first observation is that of a step
from "step -1", with the history then filled with copies of it. The results are those of `start_episodes`,
which all other specs use. It saves a tenth of a step of examples/cartpole.yaml, at 8 lanes and at 64.
"""

import numpy as np

from envspec.episodes.life import EpisodeState
from envspec.plan.plan import Plan
from envspec.stages.draws import EpisodeDraws
from envspec.types import Array


def is_possible(plan: Plan, episode: EpisodeState) -> bool:
    """Find out, from any of a plan's episodes, whether nothing but their frames depends on what came before."""
    has_memory = episode.stage_states or episode.previous or episode.observations.memory
    needs_its_calls = not all(stage.acts_only_before for stage in plan.stages.values())
    return not (has_memory or needs_its_calls or plan.wiring.mask or "action" in plan.wiring.observed_channels)


def before_first_step(episode: EpisodeState, rows: np.ndarray, draws: EpisodeDraws) -> EpisodeState:
    """Put some lanes at step -1 of their new episodes, without changing `episode`."""

    def replaced(everyone: Array, some: Array | float) -> Array:
        result = np.array(everyone)
        result[rows] = some
        return result

    key, task, columns = episode.draws
    discounted = episode.discounted_return
    if task is not None and draws.task is not None:
        task = replaced(task, draws.task)
    return EpisodeState(
        draws=EpisodeDraws(replaced(key, draws.key), task, replaced(columns, draws.columns)),
        step_count=replaced(episode.step_count, -1),
        episode_return=replaced(episode.episode_return, 0),
        discounted_return=None if discounted is None else replaced(discounted, 0),
        invalid_start=replaced(episode.invalid_start, False),
        observations=episode.observations,
        action_mask=None,
        stage_states={},
        previous={},
    )


def fill_history(episode: EpisodeState, rows: np.ndarray) -> None:
    """After that step, overwrite the frames left of those lanes' last episodes with the new one's first."""
    for frames in episode.observations.frames.values():
        if frames.shape[1] > 1:
            np.asarray(frames)[rows] = frames[rows, -1:]
