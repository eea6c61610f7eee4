"""The timeline: one HTML file that opens offline. The page's own code is in viewers/."""

from overlaptrace.render.timeline.of_run import RunTimeline
from overlaptrace.render.timeline.opening import opening_window
from overlaptrace.render.timeline.page import render_timeline, write_timeline

__all__ = ["RunTimeline", "opening_window", "render_timeline", "write_timeline"]
