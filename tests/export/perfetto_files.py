"""Reads a Perfetto file with Perfetto's own schema."""

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

Packet = schema.TracePacket


def read_packets(file):
    """Its tracks and events, with interned strings spelled out. Fails on one that is used too early."""
    content = file.read_bytes()
    trace = schema.Trace.FromString(content)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(content)
    assert len({packet.trusted_packet_sequence_id for packet in trace.packet} - {0}) == 1
    assert trace.packet[0].sequence_flags == Packet.SEQ_INCREMENTAL_STATE_CLEARED
    names, keys, values = {}, {}, {}
    for packet in trace.packet[1:]:
        assert packet.trusted_packet_sequence_id
        assert not packet.sequence_flags & Packet.SEQ_INCREMENTAL_STATE_CLEARED
        given, event = packet.interned_data, packet.track_event
        for known, entries in (
            (names, given.event_names),
            (keys, given.debug_annotation_names),
            (values, given.debug_annotation_string_values),
        ):
            for entry in entries:
                assert entry.iid and entry.iid not in known
                known[entry.iid] = entry.str.decode() if known is values else entry.name
        if event.name_iid or event.debug_annotations:
            assert packet.sequence_flags == Packet.SEQ_NEEDS_INCREMENTAL_STATE
        if event.HasField("name_iid"):
            event.name = names[event.name_iid]
        for argument in event.debug_annotations:
            argument.name = keys[argument.name_iid]
            if argument.HasField("string_value_iid"):
                argument.string_value = values[argument.string_value_iid]
    return [packet for packet in trace.packet if packet.WhichOneof("data")]
