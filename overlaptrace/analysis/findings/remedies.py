"""How to get a transfer moving, for this MPI, this transport and the cores that are free."""

from overlaptrace.analysis.findings.rule import Found

SPARE_CORE = "spare-core"


def progress_thread(found: Found, over_tcp: bool) -> str:
    """A sentence, or "" if this MPI has none. Without a core of its own, such a thread slows a job down."""
    library, cores = found.context.library, found.cores
    if not (setting := library.progress_thread or library.tcp_progress_thread * over_tcp):
        return ""
    if cores.has_spare is None:
        return f"Given a spare core for each rank, set {setting}."
    if not cores.has_spare:
        return "No core is free for a progress thread, which would slow this job down."
    widen = ", and bind each rank to one core more" * cores.spare_is_out_of_reach
    return f"Cores are free for a progress thread: set {setting}{widen}."


def make_progress(found: Found) -> str:
    library = found.context.library
    if found.copied_by_gpu:
        return (
            "Launch the kernel and call MPI_Test while it runs, before any sync: "
            "MPI starts the copies only there."
        )
    if library.has_progress_thread:
        return "The progress thread is on but did not keep up: give each rank's a core of its own."
    thread = progress_thread(found, found.mostly("through_kernel"))
    if not found.on_one_host:
        return f"Call MPI_Test on the requests often during the compute, on both sides. {thread}".rstrip()
    # More Tests would only move the copy: it runs on the rank's own core either way.
    own_core = "The rank's own core makes this copy"
    if found.cores.has_spare is False:
        return f"{own_core}, and no other is free. Send fewer bytes, or share them in a window."
    if thread:
        return f"{own_core}. {thread}"
    return (
        f"{own_core}, and {library.name or 'this MPI'} has no progress thread for it. Wait in a helper "
        "thread on a spare core, or share the data through MPI_Win_allocate_shared."
    )


def progress_example(found: Found) -> str:
    """Of `make_progress`."""
    if found.copied_by_gpu or found.context.library.has_progress_thread:
        return ""
    if not found.on_one_host:
        return "poll"
    return "share" * (found.cores.has_spare is False or not found.context.library.progress_thread)


def progress_fix(found: Found) -> str:
    """Wording.fix for `make_progress`: where that hands the copy to a free core, so must its gain."""
    is_own_copy = (
        found.on_one_host and not found.copied_by_gpu and not found.context.library.has_progress_thread
    )
    return SPARE_CORE * bool(is_own_copy and found.cores.has_spare)
