"""Lets pickles of the first release load, which name classes in `plan.plan` that are no longer there.

That release's RLlib checkpoints hold a whole plan. It is never used: `adapters.rllib` makes a new one from the spec.
"""

_GONE = ("BoundPush", "Rewards", "Sampler", "Values")


class _Discarded:
    """Takes whatever a pickle gives it."""

    def __new__(cls, *fields: object) -> "_Discarded":
        return super().__new__(cls)


def released_class(name: str) -> type:
    """Serve as the `__getattr__` of `plan.plan`.

    Args:
        name: A name that the module does not have.

    Returns:
        A class that stands in for the one of that name.

    Raises:
        AttributeError: If no release had one.
    """
    if name not in _GONE:
        raise AttributeError(f"module 'envspec.plan.plan' has no attribute {name!r}")
    return _Discarded
