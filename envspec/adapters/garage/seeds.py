"""Gives every copy of a garage env its own seed.

garage hands copies of one update to all of its workers, and does not tell an env which worker has it. A plain seed
would make them all run the same episodes.
"""

import hashlib
import itertools
import multiprocessing


class Seeds:
    """A reproducible source of seeds, which some numbers identify. A copy or a pickle is an independent source."""

    def __init__(self, *key: int) -> None:
        self._key = key
        self._count = itertools.count()

    def branch(self) -> "Seeds":
        """Return a new source, whose seeds differ from those of this one and of its other branches."""
        return Seeds(*self._key, next(self._count))

    def draw(self) -> int:
        """Return a new seed, which also differs between forked processes."""
        # A fork copies without asking. Unlike its id, a process's name is the same in every run.
        place = self.branch()._key, multiprocessing.current_process().name
        return int.from_bytes(hashlib.blake2b(repr(place).encode(), digest_size=7).digest())

    def __reduce__(self) -> tuple[object, ...]:
        return Seeds, self.branch()._key
