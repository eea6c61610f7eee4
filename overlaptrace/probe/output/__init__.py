"""A probe's results for people: on a terminal, and as files."""
