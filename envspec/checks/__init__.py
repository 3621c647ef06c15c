"""`envspec check`: small named checks that run the real env.

`suite.py` puts them in order. Those of one kind's manners are in the module that the table of kinds names, those that
hold for all kinds are in `contract.py` and `effects.py`, and all of them get their rollouts from `probe.py`.
"""

from envspec.checks.suite import check

__all__ = ["check"]
