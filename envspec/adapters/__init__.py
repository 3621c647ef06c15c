"""Connects a pipeline to each supported trainer, which runs unmodified.

An adapter wraps an engine's envs in one trainer's conventions, refuses the trainer's options that would silently undo
the spec, and turns the result of training into a `Policy` and its normalization statistics. `brax` runs on the JAX
engine; `gymnasium`, `sb3` and `rllib` run any kind on the host engine, `garage` only the host's own; and `rsl_rl` runs
on both. Importing an adapter imports its trainer, so this package imports none of them. Whatever an adapter needs of a
trainer's private names is in `envspec.compat`.
"""
