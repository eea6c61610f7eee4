"""Measures settings on the user's own job: suggestions picks them, runs makes each launch, trials judges."""
