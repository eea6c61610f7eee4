"""Comparing runs: Analysis -> Profile (what a baseline file holds) -> Diff. docs/diff.md gives the method."""
