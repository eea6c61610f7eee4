"""The events that a page embeds, as integer columns grouped by rank."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.overlap import hidden_bounds
from overlaptrace.analysis.unseen_polls import maybe_polling
from overlaptrace.arrays import scattered
from overlaptrace.predict.critical_path import CriticalPath
from overlaptrace.render.timeline.columns import Table, encode_ranks
from overlaptrace.render.timeline.detail import Detail
from overlaptrace.trace import NONE, ROLES


class _Rows:
    """The rows of one table that go in the page, in order of rank and then of start."""

    def __init__(self, table: pd.DataFrame, kept: np.ndarray, start: str = "start_ns") -> None:
        rows, rank = np.flatnonzero(kept), table["rank"].to_numpy()
        self._table = table
        self.rows = rows[np.lexsort((table[start].to_numpy()[rows], rank[rows]))]
        self.rank = rank[self.rows]
        # One spare entry at the end, so that NONE maps to NONE.
        self._places = np.full(len(table) + 1, NONE)
        self._places[self.rows] = np.arange(len(rows)) - np.searchsorted(self.rank, self.rank)

    def __getitem__(self, column: str) -> np.ndarray:
        series = self._table[column]
        codes = series.cat.codes if isinstance(series.dtype, pd.CategoricalDtype) else series
        return codes.to_numpy()[self.rows]

    def pick(self, *columns: str) -> dict[str, np.ndarray]:
        return {column.removesuffix("_ns"): self[column] for column in columns}

    def place_of(self, rows: np.ndarray) -> np.ndarray:
        """Where each of the table's rows comes among those of its rank, or NONE if it is left out."""
        return self._places[rows]


class PageTables:
    def __init__(
        self,
        analysis: Analysis,
        phases: pd.DataFrame,
        strip: pd.DataFrame,
        threads: pd.DataFrame,
        path: CriticalPath | None,
        detail: Detail,
    ) -> None:
        trace = analysis.trace
        self._tables: dict[str, tuple[np.ndarray, Table]] = {}
        # table -> column -> the text that each of its codes stands for
        self.labels: dict[str, dict[str, list[str]]] = {}

        kept_operations = detail.holds(trace.operations, "post_ns", "complete_ns")
        # One that was posted beside what was read, and whose end was not read, seems to last for ever.
        is_endless = (trace.operations["kind"] == "other") & (trace.operations["complete_call"] == NONE)
        kept_operations &= ~is_endless.to_numpy() | detail.holds(trace.operations, "post_ns", "post_ns")
        kept_calls = np.hstack((detail.holds(trace.calls), False))
        for column in ("post_call", "complete_call"):
            kept_calls[trace.operations[column].to_numpy()[kept_operations]] = True
        kept_work, kept_launches = (
            detail.holds(trace.device_work),
            np.hstack((detail.holds(trace.device_calls), False)),
        )
        kept_launches[trace.arrays.device_work.device_call[kept_work]] = True
        kept_calls[trace.arrays.device_work.mpi_call[kept_work]] = True
        calls, launches = _Rows(trace.calls, kept_calls[:-1]), _Rows(trace.device_calls, kept_launches[:-1])
        self.requests = _Rows(trace.operations, kept_operations, "post_ns")

        self._add("calls", calls, trace.calls, _call_columns(calls, analysis))
        self._add_requests(analysis, calls)
        self._add_phases(phases, trace.operations)
        for name, table, picked in (
            ("compute", _sure_compute(analysis), ()),
            ("strip", strip, ("kind",)),
            ("path", _path_table(path), ("cause", "site", "from_rank")),
            ("threads", threads, ("thread", "state", "function")),
            ("pauses", trace.pauses, ()),
            ("regions", trace.regions, ("lane", "name", "source", "depth")),
        ):
            rows = _Rows(table, detail.holds(table))
            self._add(name, rows, table, rows.pick("start_ns", "end_ns", *picked))
        columns = launches.pick("start_ns", "end_ns", "lane", "kind", "function", "site", "stream_lane")
        self._add("device_calls", launches, trace.device_calls, columns)
        work = _Rows(trace.device_work, kept_work)
        self._add("work", work, trace.device_work, _work_columns(work, calls, launches, analysis))

    def column_names(self) -> dict[str, list[str]]:
        return {name: list(columns) for name, (_, columns) in self._tables.items()}

    def encoded(self, ranks: np.ndarray) -> list[tuple[dict[str, int], bytes]]:
        return encode_ranks(self._tables, ranks)

    def _add(self, name: str, rows: _Rows, source: pd.DataFrame, columns: Table) -> None:
        self._tables[name] = (rows.rank, columns)
        self.labels[name] = {
            column: [str(label) for label in source[column].cat.categories]
            for column in columns
            if column in source and isinstance(source[column].dtype, pd.CategoricalDtype)
        }

    def _add_requests(self, analysis: Analysis, calls: _Rows) -> None:
        trace, requests = analysis.trace, self.requests
        costs = analysis.costs.iloc[requests.rows]
        landings, (low_ns, more_ns) = trace.landings, hidden_bounds(trace, costs)
        seen_words = np.bincount(landings["operation"], landings["words"], len(trace.operations))
        cause = costs["cause"].cat.remove_unused_categories()
        columns = {
            "start": requests["post_ns"],
            "end": np.maximum(requests["complete_ns"], requests["post_ns"]),
            **requests.pick("kind", "function", "state", "comm", "peer", "tag", "memory", "completion"),
            **requests.pick("bytes", "bytes_received", "watched_words"),
            "seen_words": seen_words[requests.rows],
            "post_call": calls.place_of(requests["post_call"]),
            "complete_call": calls.place_of(requests["complete_call"]),
            "partner": requests.place_of(requests["partner"]),
            "cause": cause.cat.codes.to_numpy(),
            **{part: three_digits(costs[f"{part}_ns"]) for part in ("waiting", "transfer")},
            **_late_columns(analysis, requests, calls),
            "hidden": three_digits(pd.Series(low_ns)),
            "maybe_hidden": three_digits(pd.Series(more_ns)),
        }
        self._add("requests", requests, trace.operations, columns)
        self.labels["requests"]["cause"] = list(cause.cat.categories)

    def _add_phases(self, phases: pd.DataFrame, operations: pd.DataFrame) -> None:
        """A phase ends where the next one of its request starts, or with the request."""
        operation = phases["operation"].to_numpy()
        request, rank = self.requests.place_of(operation), operations["rank"].to_numpy()[operation]
        rows = np.flatnonzero(request != NONE)
        rows = rows[np.lexsort((request[rows], rank[rows]))]
        columns = {
            c.removesuffix("_ns"): phases[c].to_numpy()[rows]
            for c in ("start_ns", "phase", "observed", "unwitnessed")
        }
        self._tables["phases"] = (rank[rows], {**columns, "request": request[rows]})


def _path_table(path: CriticalPath | None) -> pd.DataFrame:
    """With `from_rank`, the rank of the piece before."""
    pieces = path.pieces if path else pd.DataFrame(columns=["rank", "start_ns", "end_ns", "cause", "site"])
    pieces = pieces.astype({"rank": "int32", "start_ns": "int64", "end_ns": "int64"})
    pieces = pieces.astype({"cause": "category", "site": "category"})
    from_rank = pieces["rank"].shift(fill_value=NONE)
    if path and path.sample:  # nothing is known to lead into one of its stretches
        from_rank = from_rank.where(pieces["start_ns"] <= pieces["end_ns"].shift(fill_value=0), NONE)
    return pieces.assign(from_rank=from_rank)


def _late_columns(analysis: Analysis, requests: _Rows, calls: _Rows) -> Table:
    """The rank that each request waited for, and the call with which that one came."""
    evidence, rows = analysis.evidence, requests.rows
    awaited = np.where(evidence.exposure.late_ns[rows] >= 1, evidence.lifetimes.awaited[rows], NONE)
    return {
        "late_rank": np.where(awaited != NONE, evidence.operations.rank[awaited], NONE),
        "late_call": calls.place_of(np.where(awaited != NONE, evidence.lifetimes.ready_call[awaited], NONE)),
    }


def _sure_compute(analysis: Analysis) -> pd.DataFrame:
    if not analysis.trace.lacks_failed_polls:
        return analysis.compute
    axis = analysis.evidence.activity.axis
    sure = axis.intervals(analysis.compute) - analysis.evidence.derived(maybe_polling)
    return axis.table(sure.start, sure.end)


def _are_held(calls: _Rows, analysis: Analysis) -> np.ndarray:
    """Whether each is a post in which `run --experiment` was holding."""
    if analysis.trace.holds.empty:
        return np.zeros(len(calls.rows), bool)
    axis = analysis.evidence.activity.axis
    start, end = (axis.at(calls.rank, calls[edge]) for edge in ("start_ns", "end_ns"))
    # The holds are those of the whole run, and the axis may be that of a part.
    holds = analysis.trace.holds
    edges = {
        e: holds[e].clip(axis.first_ns + 1, axis.first_ns + axis.span - 1) for e in ("start_ns", "end_ns")
    }
    return (axis.intervals(holds.assign(**edges)).within(start, end) > 0) & (
        calls["role"] == ROLES.index("post")
    )


def _call_columns(calls: _Rows, analysis: Analysis) -> Table:
    return {
        **calls.pick(
            "start_ns", "end_ns", "lane", "function", "role", "site", "count", "spin_ns", "empty", "open"
        ),
        # Zero unless polls were folded, which costs no bytes.
        "idle": calls["end_ns"] - calls["start_ns"] - calls["busy_ns"],
        "longest": np.where(calls["count"] > 1, calls["longest_ns"], 0),
        "held": _are_held(calls, analysis),
        "cpu": three_digits(pd.Series(calls["cpu_ns"])),
    }


def _work_columns(work: _Rows, calls: _Rows, launches: _Rows, analysis: Analysis) -> Table:
    waits, rank = analysis.evidence.derived(kernel_waits), analysis.evidence.arrays.device_work.rank
    waited = scattered(waits.rows, waits.met - waits.start, len(rank))[work.rows]
    launched = work["launch_ns"] != NONE
    return {
        **work.pick("start_ns", "end_ns", "lane", "kind", "name", "communication", "bytes", "direction"),
        **work.pick("on_cpu", "site"),
        "waited": three_digits(pd.Series(waited)),
        "late_rank": np.where(waited > 0, rank[work["last_arrival"]], NONE),
        "device_call": launches.place_of(work["device_call"]),
        "mpi_call": calls.place_of(work["mpi_call"]),
        "launch": np.where(launched, work["launch_ns"], work["start_ns"]),
        "launch_lane": np.where(launched, work["launch_lane"], NONE),
    }


def three_digits(durations: pd.Series) -> np.ndarray:
    """The page shows no more, and noise in the other digits would not compress. Unknown is NONE."""
    values = durations.fillna(NONE).to_numpy().astype(np.int64)
    unit = 10 ** np.maximum(np.log10(np.maximum(values, 1)).astype(np.int64) - 2, 0)
    return (values + unit // 2) // unit * unit
