"""How to get a transfer moving, for this MPI and this transport."""

from overlaptrace.analysis.findings.rule import Found


def make_progress(found: Found) -> str:
    library = found.context.library
    if found.copied_by_gpu:
        return (
            "Launch the kernel and call MPI_Test while it runs, before any sync: "
            "MPI starts the copies only there."
        )
    if library.has_progress_thread:
        return "The progress thread is on but did not keep up: give each rank's a core of its own."
    if found.on_one_host:
        # More Tests would only move the copy: it runs on the rank's own core either way.
        if library.progress_thread:
            return (
                "The rank's own core makes this copy. "
                f"Give each rank a spare core and set {library.progress_thread}."
            )
        return (
            f"The rank's own core makes this copy, and {library.name or 'this MPI'} has no progress "
            "thread for it. Wait in a helper thread on a spare core, or share the data through "
            "MPI_Win_allocate_shared."
        )
    setting = library.progress_thread or (
        library.tcp_progress_thread if found.mostly("through_kernel") else ""
    )
    otherwise = f", or give each rank a spare core and set {setting}" if setting else ""
    return f"Call MPI_Test on the requests often during the compute, on both sides{otherwise}."
