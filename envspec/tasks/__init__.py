"""For meta-RL: sample tasks, collect exactly K episodes of each, and measure adaptation."""

from envspec.libraries import needing_libraries

with needing_libraries():
    from envspec.tasks.collector import Batch, make_collector
    from envspec.tasks.meta import meta_evaluate, sample_tasks

__all__ = ["Batch", "make_collector", "meta_evaluate", "sample_tasks"]
