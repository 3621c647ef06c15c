"""The largest sizes that envspec accepts, and the checks that the engines and evaluation apply to their arguments.

Each limit is well above what users bring. It turns a typo, such as a few extra zeros, into an error that names the
value, where the machine would otherwise run out of memory or seem to hang.
"""

from numbers import Integral

from envspec.errors import EnvspecError, require_whole

MAX_LANES = 2**22
"""The most lanes of one batch. The largest JAX runs on one accelerator use a few hundred thousand."""

MAX_HOST_LANES = 2**16
"""The most lanes of one batch of Gymnasium envs. It is lower, because each lane is a Python object made in turn."""

MAX_TRIAL_EPISODES = 10_000
"""The most episodes of one trial, which are played one after another. Meta-RL methods use from 2 to a few hundred."""

MAX_EPISODES = 1_000_000
"""The most episodes of one variant in an evaluation. Papers report from ten to a few thousand."""

MAX_REPORT_EPISODES = 100_000_000
"""The most episodes of one evaluation, over all its variants and policies. The report keeps a row for each."""

MAX_TRAINING_STEPS = 10**15
"""The last step that a curriculum's schedule can name. The longest published runs take about 10**11."""

MAX_EXPRESSION_LENGTH = 2000
"""The most characters of one expression. A longer one can be split into signals."""

MAX_EXPRESSION_WIDTH = 100_000
"""The most numbers that an expression can join. A signal that is joined to itself doubles each time."""

MAX_SUBSTEPS = 10_000
"""The most physics steps in one env step. Robots take from 1 to a few dozen."""


def require_within(name: str, value: int, limit: int) -> None:
    """Refuse a value above one of these limits. `name` is what the user calls it, such as `num_envs`."""
    if value > limit:
        raise EnvspecError(f"{name} is {value:,}, above the limit of {limit:,}; use {limit:,} or less")


def require_count(name: str, value: int, limit: int) -> None:
    """Refuse a value that is not a whole number from 1 to one of these limits."""
    if isinstance(value, Integral):  # first, so that even a number beyond 32 bits is told the real limit
        require_within(name, int(value), limit)
    require_whole(name, value, 1)
