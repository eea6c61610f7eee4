"""From a trace to conclusions. Nothing here prints, plots or rounds. docs/metrics.md defines the words.

run.py       a trace folder, cut into windows of time
evidence.py  what one window shows, call by call
summary.py   each window's small tables, and the conclusions from their sum
"""

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.results import Finding, Overlap, Summary
from overlaptrace.analysis.run import Run, analyse, open_run

__all__ = ["Analysis", "Finding", "Overlap", "Run", "Summary", "analyse", "open_run"]
