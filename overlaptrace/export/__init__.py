"""Traces in other tools' formats: one module a format, each importing its own library."""
