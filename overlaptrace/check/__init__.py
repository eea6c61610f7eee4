"""Judges a run by rules, and against a baseline. docs/check.md gives the method."""
