"""Derives the seed of a run that resumes from a checkpoint, for the SB3 and RLlib adapters."""

import numpy as np


def resumed_seed(seed: int | None, steps_taken: int) -> int | None:
    """A seed of its own for each point at which a run resumes.

    A checkpoint brings back the first run's seed, which would replay that run's episodes.

    Args:
        seed: The run's seed, if it has one.
        steps_taken: The training steps before this point.

    Returns:
        `seed` itself at the start of a run. Otherwise a 32-bit seed, which any env takes.
    """
    if seed is None or not steps_taken:
        return seed
    return int(np.random.SeedSequence(int(seed), spawn_key=(int(steps_taken),)).generate_state(1)[0])
