"""`kind: gymnasium`: single Gymnasium envs, stepped one after another in this process or in workers."""

from envspec.kinds.gymnasium.source import open_source

__all__ = ["open_source"]
