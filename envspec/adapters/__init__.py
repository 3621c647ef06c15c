"""Connects a pipeline to each supported trainer, which runs unmodified.

An adapter wraps an engine's envs in one trainer's conventions, refuses the trainer's options that would silently undo
the spec, and turns the result of training into a `Policy` and its normalization statistics. Each has a folder here and
a row in `trainers`. Importing an adapter imports its trainer, so this package imports none of them. Whatever an adapter
needs of a trainer's private names is in `envspec.compat`.
"""
