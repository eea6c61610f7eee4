"""The errors that overlaptrace raises. Each message names the cause and what to do next."""


class OverlaptraceError(Exception):
    """Bad usage or bad input. The command line prints the message and exits with `exit_code`."""

    exit_code = 2


class TraceError(OverlaptraceError):
    """A folder or file cannot be read as a trace."""


class LaunchError(OverlaptraceError):
    """A job cannot be started as asked."""


class Inconclusive(OverlaptraceError):
    """The input is in order, but cannot answer the question."""

    exit_code = 3
