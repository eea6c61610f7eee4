/* Track events in protobuf's wire format: https://protobuf.dev/programming-guides/encoding
 * The numbers of fields and of enumerated values are arguments, so that Perfetto's schema stays their source.
 */
#include <string.h>

#include "native/kernel.h"

enum wire_type { VARINT = 0, FIXED64 = 1, MESSAGE = 2 };

/* Upper bounds. A key takes at most 5 bytes, and a number 10. */
enum { EVENT_BYTES = 10 * 15, ARGUMENT_BYTES = 3 * 15 };

struct schema {
    /* Keys: a field's number and its wire type. */
    uint32_t packet, timestamp, sequence_id, sequence_flags, track_event;
    uint32_t type, track_uuid, name_iid, annotation, flow, terminating_flow;
    uint32_t annotation_name_iid;
    /* Values. */
    uint32_t sequence, needs_state, begin, end, instant;
};

struct event {
    uint32_t type;
    int64_t track, time_ns, name;
    int64_t flow, terminating_flow; /* 0 for none */
    /* Argument i has the name `names[i]`, and the value `values[i * stride]` in the field `fields[i]`. */
    int64_t arguments, stride;
    const int64_t *names, *fields, *values;
};

static inline uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    /* Most keys and values take one byte. */
    for (; __builtin_expect(value >= 0x80, false); value >>= 7)
        *out++ = value | 0x80;
    *out++ = value;
    return out;
}

static inline uint8_t *put_number(uint8_t *out, uint32_t key, uint64_t value)
{
    return put_varint(put_varint(out, key), value);
}

static inline uint8_t *put_fixed64(uint8_t *out, uint32_t key, uint64_t value)
{
    out = put_varint(out, key);
    FOR (byte, 8)
        *out++ = value >> 8 * byte;
    return out;
}

/* Returns where the body starts. It leaves one byte for the length, which is nearly always enough. */
static inline uint8_t *open_message(uint8_t *out, uint32_t key) { return put_varint(out, key) + 1; }

static inline uint8_t *close_message(uint8_t *body, uint8_t *end)
{
    size_t length = end - body;
    if (length < 0x80) {
        body[-1] = length;
        return end;
    }
    uint8_t prefix[10];
    size_t more = put_varint(prefix, length) - prefix - 1;
    memmove(body + more, body, length);
    memcpy(body - 1, prefix, more + 1);
    return end + more;
}

/* Inlined so that each use keeps only the branches that it needs. */
static inline __attribute__((always_inline)) uint8_t *put_event(uint8_t *out, const struct schema *schema,
                                                                struct event event)
{
    uint8_t *packet = out = open_message(out, schema->packet);
    out = put_number(out, schema->timestamp, most(event.time_ns, 0));
    out = put_number(out, schema->sequence_id, schema->sequence);
    if (event.type != schema->end)
        out = put_number(out, schema->sequence_flags, schema->needs_state);
    uint8_t *body = out = open_message(out, schema->track_event);
    out = put_number(out, schema->type, event.type);
    out = put_number(out, schema->track_uuid, event.track);
    if (event.name != NONE)
        out = put_number(out, schema->name_iid, event.name);
    FOR (at, event.arguments) {
        int64_t value = event.values[at * event.stride];
        if (value == NONE)
            continue;
        uint8_t *annotation = out = open_message(out, schema->annotation);
        out = put_number(out, schema->annotation_name_iid, event.names[at]);
        out = close_message(annotation, put_number(out, event.fields[at] << 3 | VARINT, value));
    }
    if (event.flow)
        out = put_fixed64(out, schema->flow, event.flow);
    if (event.terminating_flow)
        out = put_fixed64(out, schema->terminating_flow, event.terminating_flow);
    return close_message(packet, close_message(body, out));
}

#define NUMBER(name) (*(uint32_t *)ARRAY(uint32_t, "schema." #name, NONE).data)
#define KEY(name, wire_type) (NUMBER(name) << 3 | (wire_type))

static struct schema read_schema(struct kernel *kernel)
{
    return (struct schema){
        .packet = KEY(packet, MESSAGE),
        .timestamp = KEY(timestamp, VARINT),
        .sequence_id = KEY(trusted_packet_sequence_id, VARINT),
        .sequence_flags = KEY(sequence_flags, VARINT),
        .track_event = KEY(track_event, MESSAGE),
        .type = KEY(type, VARINT),
        .track_uuid = KEY(track_uuid, VARINT),
        .name_iid = KEY(name_iid, VARINT),
        .annotation = KEY(debug_annotations, MESSAGE),
        .flow = KEY(flow_ids, FIXED64),
        .terminating_flow = KEY(terminating_flow_ids, FIXED64),
        .annotation_name_iid = KEY(annotation_name_iid, VARINT),
        .sequence = NUMBER(sequence),
        .needs_state = NUMBER(needs_state),
        .begin = NUMBER(begin),
        .end = NUMBER(end),
        .instant = NUMBER(instant),
    };
}

/* See Writer.slices. A column of `slices` that is empty has nothing for any row; with no ends, they are
 * instants. Names are interned numbers. */
KERNEL(perfetto_packets)
{
    const struct schema schema = read_schema(kernel);
    COLUMN(int64_t, slices, track);
    COLUMN(int64_t, slices, start_ns);
    COLUMN(int64_t, slices, end_ns);
    COLUMN(int64_t, slices, name);
    COLUMN(int64_t, slices, flow);
    COLUMN(int64_t, slices, terminating_flow);
    COLUMN(int64_t, slices, closing_flow);
    COLUMN(int64_t, slices, first_part);
    COLUMN(int64_t, slices, end_part);
    COLUMN(int64_t, arguments, name);
    COLUMN(int64_t, arguments, field);
    COLUMN(int64_t, arguments, values);
    COLUMN(int64_t, parts, start_ns);
    COLUMN(int64_t, parts, end_ns);
    COLUMN(int8_t, parts, code);
    INPUT(int64_t, part_names);
    SCALAR(int64_t, closing_name);
#define OPTIONAL(column) (LENGTH(slices_##column) ? slices_##column[row] : 0)

    int64_t count = LENGTH(slices_track), arguments = LENGTH(arguments_name), used = 0, events = 0;
    FOR (row, count)
        events += 3 + 2 * (OPTIONAL(end_part) - OPTIONAL(first_part));
    UNSET_OUTPUT(uint8_t, bytes, events *EVENT_BYTES + count * arguments * ARGUMENT_BYTES);
    FOR (row, count) {
        int64_t track = slices_track[row], start = slices_start_ns[row], end = OPTIONAL(end_ns);
        int64_t first_part = OPTIONAL(first_part), end_part = OPTIONAL(end_part);
        struct event first = {
            .type = LENGTH(slices_end_ns) ? schema.begin : schema.instant,
            .track = track,
            .time_ns = start,
            .name = slices_name[row],
            .flow = OPTIONAL(flow),
            .terminating_flow = OPTIONAL(terminating_flow),
            .arguments = arguments,
            .stride = count,
            .names = arguments_name,
            .fields = arguments_field,
            .values = arguments ? arguments_values + row : NULL,
        };
        uint8_t *out = put_event(bytes + used, &schema, first);
#define PUT(...) (out = put_event(out, &schema, (struct event){.track = track, __VA_ARGS__}))
        for (int64_t part = first_part; part < end_part; part++) {
            if (parts_code[part] == NONE || parts_end_ns[part] < start || parts_start_ns[part] > end)
                continue;
            int64_t name = part_names[parts_code[part]];
            PUT(.type = schema.begin, .time_ns = most(parts_start_ns[part], start), .name = name);
            PUT(.type = schema.end, .time_ns = least(parts_end_ns[part], end), .name = NONE);
        }
        int64_t closing = OPTIONAL(closing_flow);
        if (closing)
            PUT(.type = schema.instant, .time_ns = end, .name = closing_name, .terminating_flow = closing);
        if (LENGTH(slices_end_ns))
            PUT(.type = schema.end, .time_ns = end, .name = NONE);
        used = out - bytes;
    }
    RESIZE(bytes, used);
}
