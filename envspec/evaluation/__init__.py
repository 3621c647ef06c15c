"""Where does a policy break? Episodes on every variant, their statistics, and the report."""

from envspec.evaluation.report import Report
from envspec.evaluation.run import evaluate

__all__ = ["Report", "evaluate"]
