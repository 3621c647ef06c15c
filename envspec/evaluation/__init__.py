"""Where does a policy break? Episodes on every variant, their statistics, and the report.

An evaluation goes through four steps, which `run` and `report` put together:

1. Play. The `scheduler` gives the waiting episodes to the rows of a `batch`, in which a policy is `acting`. `margins`
   searches along each path, `worst` along all at once, and `replay` films single episodes.
2. Summarize. `results` computes the statistics with the `intervals`, and `evaluated` holds all that was found.
3. Judge. `standing` decides where a policy holds, and `verdict` lists the findings.
4. Show. `tables` makes the tables and episodes.csv, `terminal` the printed text, and `page` report.html with the
   `plots`. All of them break long names as `wrapping` says.

For a terrain, `tiles` has the names and `tile_pictures` the figure.
"""

from envspec.evaluation.report import Report
from envspec.evaluation.run import evaluate

__all__ = ["Report", "evaluate"]
