"""What each MPI call records. A function that is not here is recorded as a local call: its time and place.

A rule is C text for the steps of a wrapper (see wrap/enter_leave.h), in the standard's parameter names.
In it, `c` is the call, `result` is what MPI returned, and `$name` is the count argument of that name,
narrowed to its true width.
"""

import re
from dataclasses import dataclass, replace

# pattern -> why there is no wrapper. docs/recorder.md lists the same.
UNWRAPPED = {
    r"Wtime|Wtick": "clock reads, which programs put in their tightest loops",
    r"Get_version|Abi_.*": "programs look these up by name to learn which MPI is loaded",
    r"Status_[gs]et_(source|tag|error)": "field accessors, which mpi4py calls before each poll",
    r"Aint_add|Aint_diff": "address arithmetic, and macros in most libraries",
    r".*_(c2f|f2c|c2f08|f082c|f082f|f2f08|toint|fromint)": "handle conversions, made in every Fortran call",
    r"T_.*": "the tools interface, which is not the program's own use of MPI",
}

# Calls that programs make by the million. Their wrappers hold each step in full, at a kilobyte or two each.
# mpi4py asks for the extent of a type with every message.
FREQUENT = r"(Send|Recv|Isend|Irecv|Iprobe|Start(all)?|(Wait|Test)(all|any)?|Type_get_extent(_x)?)(_c)?"


@dataclass(frozen=True)
class Rule:
    role: str = "LOCAL"
    before: str = ""
    # Runs after success, but still inside the call's time.
    within: str = ""
    after: str = ""
    on_success: str = ""
    # Runs for a call that is not recorded, as from a callback, to keep the recorder's tables right.
    unrecorded: str = ""
    # What it adds to a burst of posts, as the fields of a `struct posted`. See experiment/experiment.h.
    posts: str = ""


POST = "operations_post(c, 0);"
POST_LASTING = "operations_post(c, OP_OUTLIVES_CALL);"
TRACK = "request_posted(c, result, request);"
OWN_STATUS = "status_storage own; status = status_or(status, &own);"
RECEIVED = "receive_returned(c, result, status);"
BUFFER = "(struct buffer){buf, $count, datatype}"


def in_experiment(code: str) -> str:
    return f"if (unlikely(experiment_runs)) {{ {code} }}"


def _blocking(describe: str, role: str = "BLOCKING") -> Rule:
    return Rule(role, describe + POST)


def _nonblocking(describe: str, more: str = "", role: str = "POST") -> Rule:
    return Rule(role, describe + POST_LASTING + more, after=TRACK)


def _persistent(describe: str, buffer: str = "(struct buffer){0}", partitions: str = "0") -> Rule:
    return Rule(on_success=f"{describe} request_prepared(c, {buffer}, {partitions}, request);")


def _message(kind: str, peer: str, buffer: str = BUFFER, tag: str = "tag") -> str:
    return f"describe_message(c, OP_{kind}, {buffer}, (int){peer}, (int){tag}, comm);"


def _post_message(flags: str, peer: str) -> str:
    return f"post_message(c, {flags}, {BUFFER}, (int){peer}, (int)tag, comm);"


def _watch(buffer: str = BUFFER, may_mark: bool = True) -> str:
    return f"receive_watch(c, {buffer}, {str(may_mark).lower()});"


def _point_to_point() -> dict[str, Rule]:
    send, receive = _message("SEND", "dest"), _message("RECEIVE", "source")
    rules = {}
    for mode in ("send", "bsend", "ssend", "rsend"):
        rules[mode.title()] = Rule("BLOCKING", _post_message("OP_SEND", "dest"))
        rules[f"I{mode}"] = Rule("POST", _post_message("OP_SEND | OP_OUTLIVES_CALL", "dest"), after=TRACK)
        rules[f"{mode.title()}_init"] = _persistent(send)
    rules["Recv"] = Rule("BLOCKING", OWN_STATUS + _post_message("OP_RECEIVE", "source"), after=RECEIVED)
    rules["Irecv"] = Rule("POST", _post_message("OP_RECEIVE | OP_OUTLIVES_CALL", "source"), after=TRACK)
    rules["Recv_init"] = _persistent(receive, BUFFER)

    apart = "(struct buffer){recvbuf, $recvcount, recvtype}", "(struct buffer){sendbuf, $sendcount, sendtype}"
    for suffix, (incoming, outgoing) in {"": apart, "_replace": (BUFFER, BUFFER)}.items():
        both = _message("RECEIVE", "source", incoming, "recvtag") + _message(
            "SEND", "dest", outgoing, "sendtag"
        )
        watch = _watch(incoming, may_mark=not suffix)
        rules[f"Sendrecv{suffix}"] = Rule("BLOCKING", OWN_STATUS + both + POST + watch, after=RECEIVED)
        # Not marked: its status may not say how much arrived.
        rules[f"Isendrecv{suffix}"] = _nonblocking(both, _watch(incoming, may_mark=False))

    partitions = "(struct buffer){buf, (int)partitions * $count, datatype}"
    rules["Psend_init"] = _persistent(
        _message("PARTITIONED_SEND", "dest", partitions), partitions="(int)partitions"
    )
    rules["Precv_init"] = _persistent(
        _message("PARTITIONED_RECEIVE", "source", partitions), partitions, "(int)partitions"
    )
    for suffix, marked in {
        "": "1",
        "_range": "partition_high - partition_low + 1",
        "_list": "length",
    }.items():
        rules[f"Pready{suffix}"] = Rule(
            "POST", "request_marked_ready(c, request);", posts=f".ready_partitions = (int)({marked})"
        )
    rules["Parrived"] = Rule("TEST", on_success="c->found = *(int *)flag;")

    for name, message in (("probe", "0"), ("mprobe", "message")):
        found = f"probe_found(c, comm, status, {message});"
        awaits = "probe_awaits(c, (int)source, (int)tag, comm);"
        rules[name.title()] = Rule("PROBE", OWN_STATUS + awaits, on_success=found)
        rules[f"I{name}"] = Rule("PROBE", OWN_STATUS, on_success=f"if (*(int *)flag) {found}")
    probed = f"probed_receive(c, {BUFFER}, message, %s);" + _watch()
    rules["Mrecv"] = Rule("BLOCKING", OWN_STATUS + probed % "0", after=RECEIVED)
    rules["Imrecv"] = Rule("POST", probed % "OP_OUTLIVES_CALL", after=TRACK)

    waits = ("Buffer_detach", "Buffer_flush", "Comm_detach_buffer", "Comm_flush_buffer")
    rules |= dict.fromkeys((*waits, "Session_detach_buffer", "Session_flush_buffer"), Rule("BLOCKING"))
    other = _nonblocking("describe_plain(c, OP_OTHER, PEER_UNKNOWN, 0);")
    flushes = ("Buffer_iflush", "Comm_iflush_buffer", "Session_iflush_buffer")
    return rules | dict.fromkeys((*flushes, "Grequest_start"), other)


def _completion(name: str, parameters: list[str]) -> Rule:
    quantifier = "ANY" if "index" in parameters else "SOME" if "outcount" in parameters else "ALL"
    count = next((f"(int){p}" for p in ("count", "incount") if p in parameters), "1")
    requests = "array_of_requests" if "array_of_requests" in parameters else "request"
    if name == "Request_get_status":
        requests = "(word)&request"
    statuses = "status" if "status" in parameters else "array_of_statuses"
    outputs = {
        "flag": "flag_at",
        "outcount": "done_count_at",
        "index": "indices",
        "array_of_indices": "indices",
    }
    fields = "".join(f", .{field} = {p}" for p, field in outputs.items() if p in parameters)
    frees = str(not name.startswith("Request_get_status")).lower()
    waits = name.startswith("Wait")
    completed = {"ALL": count, "ANY": "1", "SOME": "*(int *)outcount"}[quantifier]
    failed = "result || !*(int *)flag" if "flag" in parameters else "result"
    return Rule(
        "WAIT" if waits else "TEST",
        f"struct completing completing = {{.quantifier = COMPLETES_{quantifier}, .frees = {frees}, "
        f".waits = {str(waits).lower()}, .count = {count}, .requests = {requests}{fields}}};"
        + in_experiment(f"experiment_before_completion(c, {count}, {requests});")
        + f"{statuses} = completions_expect(c, &completing, {statuses});",
        after="completions_note(c, &completing, result);"
        + in_experiment(f"experiment_after_completion(c, {failed} ? 0 : {completed});"),
        unrecorded=in_experiment(f"experiment_forget({count}, {requests});")
        + f"completions_unfollowed(F_{name}, {count}, {requests});",
    )


def _requests() -> dict[str, Rule]:
    rules = {
        name: Rule(
            "POST",
            f"requests_start(c, {arguments});",
            after=f"requests_started(c, result, {arguments});",
            posts=f"{arguments}, 0",
        )
        for name, arguments in (("Start", "1, request"), ("Startall", "(int)count, array_of_requests"))
    }
    rules["Cancel"] = Rule(before="request_cancelling(request);")
    forget = in_experiment("experiment_forget(1, request);")
    rules["Request_free"] = Rule(
        before=forget + "request_freeing(c, request);",
        unrecorded=forget + "completions_unfollowed(F_Request_free, 1, request);",
    )
    return rules


_COLLECTIVE = re.compile(
    r"(?P<immediate>i)?(?P<shape>barrier|bcast|(neighbor_)?(allgather|alltoall)|gather|scatter"
    r"|reduce_scatter|reduce|allreduce|scan|exscan)(v|w|_block)?(?P<persistent>_init)?"
)


def _blocks(side: str, parameters: list[str], large: bool) -> str:
    choices = {
        "address": (f"{side}buf", "buffer"),
        "count": (f"{side}count", "count"),
        "counts": (f"{side}counts",),
        "datatype": (f"{side}type", "datatype"),
        "datatypes": (f"{side}types",),
    }
    fields = [f".large = {str(large).lower()}"]
    for field, names in choices.items():
        fields += [f".{field} = {'$' * (field == 'count')}{name}" for name in names if name in parameters]
    return f"(struct blocks){{{', '.join(fields)}}}"


def _collective(found: re.Match[str], parameters: list[str], large: bool) -> Rule:
    shape = "ALLREDUCE" if found["shape"] == "scan" else found["shape"].upper()
    root = "(int)root" if "root" in parameters else "INT32_MIN"
    sides = ", ".join(_blocks(side, parameters, large) for side in ("send", "recv"))
    describe = f"describe_collective(c, SHAPE_{shape}, comm, {root}, {sides});"
    if found["persistent"]:
        return _persistent(describe + "c->operations->channel = communicator_next_channel(comm);")
    return _nonblocking(describe) if found["immediate"] else _blocking(describe)


def _meeting(number: str) -> str:
    return f"describe_plain(c, OP_COLLECTIVE, PEER_UNKNOWN, {number});"


def _meeting_on(comm: str) -> str:
    return _meeting(f"communicator_of(c, {comm}).id")


def _communicators() -> dict[str, Rule]:
    derived = {
        "Comm_create": ("comm", "newcomm"),
        "Comm_split": ("comm", "newcomm"),
        "Comm_split_type": ("comm", "newcomm"),
        "Cart_create": ("comm_old", "comm_cart"),
        "Cart_sub": ("comm", "newcomm"),
        "Graph_create": ("comm_old", "comm_graph"),
        "Dist_graph_create": ("comm_old", "comm_dist_graph"),
        "Dist_graph_create_adjacent": ("comm_old", "comm_dist_graph"),
        "Intercomm_merge": ("intercomm", "newintracomm"),
    }
    rules = {
        name: Rule(
            "BLOCKING", _meeting_on(old) + POST, on_success=f"communicator_created(c, {old}, 0, {new});"
        )
        for name, (old, new) in derived.items()
    }
    text_tag = "hash_text(HASH_START, (const char *)stringtag)"
    joined = {
        "Comm_create_group": ("BLOCKING", "comm, 1 + (uint32_t)tag, newcomm"),
        "Comm_create_from_group": ("BLOCKING", f"0, {text_tag}, newcomm"),
        # Only the two leaders need pass the same tag.
        "Intercomm_create": ("BLOCKING", "0, 0, newintercomm"),
        "Intercomm_create_from_groups": ("BLOCKING", f"0, {text_tag}, newintercomm"),
        "Comm_accept": ("LIFECYCLE", "0, 0, newcomm"),
        "Comm_connect": ("LIFECYCLE", "0, 0, newcomm"),
        "Comm_join": ("LIFECYCLE", "0, 0, intercomm"),
        "Comm_spawn": ("LIFECYCLE", "0, 0, intercomm"),
        "Comm_spawn_multiple": ("LIFECYCLE", "0, 0, intercomm"),
    }
    for name, (role, arguments) in joined.items():
        # Only the new communicator says who took part, so the meeting is its first collective.
        made = (
            f"holder_id(HOLDER_COMMUNICATOR, holder_handle_at(HOLDER_COMMUNICATOR, {arguments.split()[-1]}))"
        )
        meets = f"uint32_t made = {made}; if (made) {{ {_meeting('made')}{POST} }}" * (role == "BLOCKING")
        rules[name] = Rule(role, on_success=f"communicator_created(c, {arguments});{meets}")
    copied = "holder_copied(c, HOLDER_COMMUNICATOR, comm, newcomm);"
    for suffix in ("", "_with_info"):
        rules[f"Comm_dup{suffix}"] = Rule("BLOCKING", _meeting_on("comm") + POST, on_success=copied)
        rules[f"Comm_idup{suffix}"] = Rule("POST", _meeting_on("comm") + POST_LASTING, "", TRACK, copied)
    forget = "holder_forget(HOLDER_COMMUNICATOR, comm);"
    rules["Comm_free"] = Rule("LOCAL", forget, unrecorded=f"if (recorder_state == RECORDER_ACTIVE) {forget}")
    rules["Comm_disconnect"] = Rule("LIFECYCLE", forget, unrecorded=rules["Comm_free"].unrecorded)
    return rules


def _one_sided() -> dict[str, Rule]:
    def access(kind: str, buffer: str) -> str:
        return f"describe_one_sided(c, OP_{kind}, (struct buffer){{{buffer}}}, (int)target_rank, win);"

    put = access("PUT", "origin_addr, $origin_count, origin_datatype")
    unless_no_op = "if (handle_of(op) != abi.no_op) {{ {} }}".format
    accesses = {
        "put": put,
        "accumulate": put,
        "get": access("GET", "origin_addr, $origin_count, origin_datatype"),
        "get_accumulate": access("GET", "result_addr, $result_count, result_datatype") + unless_no_op(put),
    }
    rules = {}
    for name, describe in accesses.items():
        rules[name.capitalize()] = Rule("POST", describe + POST_LASTING)
        rules[f"R{name}"] = _nonblocking(describe)
    get_one, put_one = access("GET", "result_addr, 1, datatype"), access("PUT", "origin_addr, 1, datatype")
    rules["Fetch_and_op"] = Rule("POST", get_one + unless_no_op(put_one) + POST_LASTING)
    rules["Compare_and_swap"] = Rule("POST", get_one + put_one + POST_LASTING)

    window = "holder_id(HOLDER_WINDOW, win)"
    sync_all = f"describe_plain(c, OP_SYNC, PEER_UNKNOWN, {window});"
    sync_one = f"if ((int)rank >= 0) {{ describe_plain(c, OP_SYNC, (int)rank, {window}); }}"
    for name in ("Win_flush", "Win_flush_local", "Win_unlock"):
        rules[name], rules[f"{name}_all"] = _blocking(sync_one), _blocking(sync_all)
    rules["Win_complete"] = _blocking(sync_all)
    rules["Win_fence"] = _blocking(_meeting(window) + sync_all)
    rules["Win_lock"] = _blocking(sync_one.replace("OP_SYNC", "OP_OTHER"))
    rules["Win_lock_all"] = Rule("BLOCKING")
    # As a probe does, these look for what a peer did and take no data. See analysis/epochs.py.
    awaits_peers = sync_all.replace("OP_SYNC", "OP_PROBE")
    rules["Win_post"] = _blocking(sync_all.replace("OP_SYNC", "OP_OTHER"))
    rules["Win_start"] = rules["Win_wait"] = _blocking(awaits_peers)
    rules["Win_test"] = Rule("PROBE", on_success=f"if ((c->found = *(int *)flag)) {{ {awaits_peers}{POST} }}")
    for name in ("Win_create", "Win_create_dynamic", "Win_allocate", "Win_allocate_shared"):
        copied = "holder_copied(c, HOLDER_WINDOW, comm, win);"
        rules[name] = Rule("BLOCKING", _meeting_on("comm") + POST, on_success=copied)
    freed = _meeting("holder_id(HOLDER_WINDOW, holder_handle_at(HOLDER_WINDOW, win))")
    rules["Win_free"] = Rule("BLOCKING", freed + POST + "holder_forget(HOLDER_WINDOW, win);")
    return rules


def _file(name: str, parameters: list[str]) -> Rule:
    access = f"describe_file_access(c, {BUFFER}, fh);"
    # A blocking collective call is a meeting too, at which a rank may wait for the others.
    meeting = _meeting("holder_id(HOLDER_FILE, fh)")
    if name == "File_open":
        return Rule("IO", _meeting_on("comm") + POST, on_success="holder_copied(c, HOLDER_FILE, comm, fh);")
    if name == "File_close":
        closed = _meeting("holder_id(HOLDER_FILE, holder_handle_at(HOLDER_FILE, fh))")
        return Rule("IO", closed + POST + "holder_forget(HOLDER_FILE, fh);")
    if name.removeprefix("File_") in (
        "sync",
        "set_view",
        "set_size",
        "set_info",
        "set_atomicity",
        "preallocate",
        "seek_shared",
    ):
        return _blocking(meeting, "IO")
    if name.endswith("_begin"):
        return Rule("IO", meeting + access + "c->operations[1].flags |= OP_OUTLIVES_CALL;" + POST)
    if name.endswith("_end"):
        return _blocking("describe_plain(c, OP_SYNC, PEER_UNKNOWN, holder_id(HOLDER_FILE, fh));", "IO")
    if "request" in parameters:
        return _nonblocking(access, role="IO")
    if name.endswith(("_all", "_ordered")):
        return _blocking(meeting + access, "IO")
    return _blocking(access, "IO") if "buf" in parameters else Rule("IO")


_ENDED = "process_ended_one(c);"
_RULES = {
    "Init": Rule("LIFECYCLE", within="process_world_started(c);"),
    "Init_thread": Rule("LIFECYCLE", within="process_world_started(c);"),
    "Session_init": Rule("LIFECYCLE", within="process_session_started(c, session);"),
    "Finalize": Rule("LIFECYCLE", "process_world_ending(c); c->delayed = false;", on_success=_ENDED),
    "Session_finalize": Rule("LIFECYCLE", "communicators_end_session(session);", on_success=_ENDED),
    "Abort": Rule("LIFECYCLE"),
    "Pcontrol": Rule(after="pause_set_level(c, (int)level);"),
    "Comm_create_errhandler": Rule(on_success=in_experiment("peek_note_error_handler();")),
    "Win_create_errhandler": Rule(on_success=in_experiment("peek_note_error_handler();")),
    "Type_commit": Rule(on_success="datatype_committed(datatype);"),
    "Type_dup": Rule(on_success="datatype_copied(oldtype, newtype);"),
    "Type_free": Rule(before="datatype_forget(datatype);", unrecorded="datatype_forget(datatype);"),
    **_point_to_point(),
    **_requests(),
    **_communicators(),
    **_one_sided(),
}


def is_wrapped(name: str) -> bool:
    return not any(re.fullmatch(pattern, name) for pattern in UNWRAPPED)


def _recording_rule(name: str, parameters: list[str], large: bool) -> Rule:
    if name in _RULES:
        return _RULES[name]
    if re.fullmatch(r"(Wait|Test|Request_get_status_?)(all|any|some)?", name):
        return _completion(name, parameters)
    if found := _COLLECTIVE.fullmatch(name.lower()):
        return _collective(found, parameters, large)
    return _file(name, parameters) if name.startswith("File_") else Rule()


def rule_for(name: str, parameters: list[str], large: bool) -> Rule:
    """`name` has neither the MPI_ prefix nor the _c suffix."""
    rule = _recording_rule(name, parameters, large)
    if rule.role == "POST" and rule.after == TRACK:
        return replace(rule, posts="1, request, 0")
    return replace(rule, posts="0") if rule.role == "BLOCKING" else rule
