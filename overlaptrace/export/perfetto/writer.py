"""Perfetto's packets. The `perfetto` package encodes the rare ones, and packets.c the events."""

from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

from overlaptrace import native
from overlaptrace.trace import NONE

_SEQUENCE = 1
_NOTHING = np.zeros(0, np.int64)


def _fields(message: Any, *names: str) -> dict[str, int]:
    return {name: message.DESCRIPTOR.fields_by_name[name].number for name in names}


_NUMBERS = {
    **_fields(schema.Trace, "packet"),
    **_fields(schema.TracePacket, "timestamp", "trusted_packet_sequence_id", "sequence_flags", "track_event"),
    **_fields(schema.TrackEvent, "type", "track_uuid", "name_iid", "debug_annotations"),
    **_fields(schema.TrackEvent, "flow_ids", "terminating_flow_ids"),
    **_fields(schema.DebugAnnotation, "int_value", "string_value_iid"),
    "annotation_name_iid": _fields(schema.DebugAnnotation, "name_iid")["name_iid"],
    "sequence": _SEQUENCE,
    "needs_state": schema.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE,
    "begin": schema.TrackEvent.TYPE_SLICE_BEGIN,
    "end": schema.TrackEvent.TYPE_SLICE_END,
    "instant": schema.TrackEvent.TYPE_INSTANT,
}


class Texts(NamedTuple):
    """A column of text, as positions in `choices`. NONE and "" are no text."""

    codes: np.ndarray
    choices: Sequence[str] | np.ndarray


class Parts(NamedTuple):
    """Slices inside others, and cut to fit them. One with no name is left out."""

    start_ns: np.ndarray
    end_ns: np.ndarray
    names: Texts  # its codes are int8


_NO_PARTS = Parts(_NOTHING, _NOTHING, Texts(_NOTHING, ()))


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


class Writer:
    """Traces concatenate, so a long one is written as many short ones."""

    def __init__(self, file: BinaryIO, ranks: pd.DataFrame) -> None:
        self._file = file
        self._pending = schema.Trace()
        self._tracks: dict[tuple[int, str, int], int] = {}
        self._processes: dict[int, int] = {}
        # For each rank and name of a track: when the last slice of each of its levels ends.
        self.busy_until: dict[tuple[int, str], np.ndarray] = {}
        self._flows = 0
        # By field of InternedData, each of which numbers its strings from 1.
        self._interned: dict[str, dict[str, int]] = {}
        self._packet().sequence_flags = schema.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
        for rank, host in zip(ranks["rank"].tolist(), ranks["host"], strict=True):
            track = self._packet().track_descriptor
            track.uuid = self._processes[rank] = len(self._processes) + 1
            track.child_ordering = schema.TrackDescriptor.EXPLICIT
            # Real process numbers repeat across hosts, and Perfetto keeps 0 for the idle task.
            track.process.pid = rank + 1
            track.process.process_name = _encodable(f"Rank {rank} on {host}" if host else f"Rank {rank}")

    def _packet(self) -> Any:
        return self._pending.packet.add(trusted_packet_sequence_id=_SEQUENCE)

    def flush(self) -> None:
        self._file.write(self._pending.SerializeToString())
        self._pending = schema.Trace()

    def track(self, rank: int, name: str, level: int = 0) -> int:
        """Perfetto shows the levels of one name as one track."""
        key = (rank, name, level)
        if key not in self._tracks:
            track = self._packet().track_descriptor
            track.uuid = self._tracks[key] = len(self._processes) + len(self._tracks) + 1
            track.parent_uuid = self._processes[rank]
            track.name = _encodable(name)
            track.sibling_order_rank = len(self._tracks)
        return self._tracks[key]

    def new_flows(self, count: int) -> np.ndarray:
        self._flows += count
        return np.arange(self._flows - count, self._flows) + 1

    def _intern(self, field: str, texts: Sequence[str] | np.ndarray) -> list[int]:
        known = self._interned.setdefault(field, {"": NONE})
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            packet = self._packet()
            packet.sequence_flags = schema.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
            for text in new:
                known[text] = len(known)
                entry = getattr(packet.interned_data, field).add(iid=known[text])
                if field == "debug_annotation_string_values":
                    entry.str = text.encode(errors="replace")
                else:
                    entry.name = _encodable(text)
        return [known[text] for text in texts]

    def _intern_column(self, field: str, texts: Texts) -> np.ndarray:
        """Only the choices that are used go into the file."""
        # NONE is the last position.
        used = np.zeros(len(texts.choices) + 1, bool)
        codes = texts.codes.astype(np.intp, copy=False)
        used[codes] = True
        chosen, numbers = np.flatnonzero(used[:-1]), np.full(len(used), NONE)
        numbers[chosen] = self._intern(field, [texts.choices[code] for code in chosen.tolist()])
        return numbers[codes]

    def slices(
        self,
        track: np.ndarray,
        name: Texts,
        start_ns: np.ndarray,
        end_ns: np.ndarray = _NOTHING,
        arguments: Mapping[str, Texts | np.ndarray] | None = None,
        *,
        flow: np.ndarray = _NOTHING,
        terminating_flow: np.ndarray = _NOTHING,
        closing: tuple[str, np.ndarray] = ("", _NOTHING),
        parts: tuple[Parts, np.ndarray, np.ndarray] = (_NO_PARTS, _NOTHING, _NOTHING),
    ) -> None:
        """A slice for each row, or with no `end_ns` an instant. Arguments that are NONE are left out.

        `flow` starts at a slice's start, and `terminating_flow` ends there; 0 is none. `closing` names an
        instant at its end, and gives the flow that ends on it. `parts` comes with each slice's range of them.
        """
        arguments = arguments or {}
        values, fields = np.empty((len(arguments), len(track)), np.int64), []
        for row, column in zip(values, arguments.values(), strict=True):
            if isinstance(column, Texts):
                row[:] = self._intern_column("debug_annotation_string_values", column)
                fields.append(_NUMBERS["string_value_iid"])
            else:
                row[:] = column
                fields.append(_NUMBERS["int_value"])
        inner, first_part, end_part = parts
        encoded = native.run(
            "perfetto_packets",
            schema=_NUMBERS,
            slices={
                "track": track,
                "start_ns": start_ns,
                "end_ns": end_ns,
                "name": self._intern_column("event_names", name),
                "flow": flow,
                "terminating_flow": terminating_flow,
                "closing_flow": closing[1],
                "first_part": first_part,
                "end_part": end_part,
            },
            arguments={
                "name": self._intern("debug_annotation_names", list(arguments)),
                "field": fields,
                "values": values,
            },
            parts={"start_ns": inner.start_ns, "end_ns": inner.end_ns, "code": inner.names.codes},
            part_names=self._intern("event_names", inner.names.choices),
            closing_name=self._intern("event_names", [closing[0]]),
        )
        # Tracks and strings must come before the events that refer to them.
        self.flush()
        self._file.write(encoded["bytes"])
