"""Seeds that no copy repeats: garage hands copies of one update to all its workers, and tells none which it is."""

from __future__ import annotations

import hashlib
import itertools
import multiprocessing
from typing import Any


class Seeds:
    def __init__(self, *key: int) -> None:
        self._key, self._count = key, itertools.count()

    def branch(self) -> Seeds:
        return Seeds(*self._key, next(self._count))

    def draw(self) -> int:
        # A fork copies without asking. Unlike its id, a process's name is the same in every run.
        place = self.branch()._key, multiprocessing.current_process().name
        return int.from_bytes(hashlib.blake2b(repr(place).encode(), digest_size=7).digest())

    def __reduce__(self) -> tuple[Any, ...]:
        return Seeds, self.branch()._key
