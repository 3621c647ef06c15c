"""`envspec check`: small named checks that run the real env.

A check is a function of a `Probe`, which plays its rollouts. It returns a sentence on what it has found to hold, or
raises `Failure` with the cause and the fix. `suite` puts the checks in order, and turns each into a `Verdict`.

- `contract` and `effects` hold for every kind of env.
- `objective`, `offsets` and `starts` judge a spec's own reward, its actions' keyframe and its start states.
- Each kind has the `CHECKS`, by name and in order, of the module that the table of kinds names: `gymnasium`, `jax_env`,
  `games`, `native`, or `agreement`, which compares MJX and Warp with C MuJoCo.
"""

from envspec.checks.suite import check

__all__ = ["check"]
