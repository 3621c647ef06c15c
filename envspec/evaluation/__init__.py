"""Where does a policy break? Episodes on every variant, their statistics, and the report."""

from envspec.evaluation.evaluate import evaluate
from envspec.evaluation.report import Report

__all__ = ["Report", "evaluate"]
