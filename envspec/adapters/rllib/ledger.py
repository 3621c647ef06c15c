"""The names under which released RLlib checkpoints and configs pickled the contents of `stats_sync`."""

from envspec.adapters.rllib.stats_sync import StatsSync, share_with_evaluation

Ledger = StatsSync

__all__ = ["Ledger", "share_with_evaluation"]
