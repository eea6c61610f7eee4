"""Traces real applications as a new user would, and checks their reports. See docs/accuracy.md."""
