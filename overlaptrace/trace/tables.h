/* The tables of a Trace, for a kernel. */
#pragma once

#include "trace/codes.h"

TABLE(calls, int32_t *rank, *lane, *site, *count, *spin_ns; int16_t *function; int8_t *role;
      int64_t *start_ns, *end_ns, *busy_ns, *longest_ns, *cpu_ns; bool *empty);
TABLE(operations, int32_t *rank, *post_call, *complete_call, *comm, *peer, *partner, *collective;
      int16_t *function; int8_t *kind, *state, *memory, *watched_words;
      int64_t *post_ns, *complete_ns, *bytes, *bytes_received);
/* Trace.landings, in order of operation and then of time. */
TABLE(looks, int32_t *operation; int64_t *since_ns, *seen_ns; int8_t *words, *first_word, *last_word);

/* Of a call, or of the longest of folded ones. One too short to be measured was not descheduled. */
static inline int64_t cpu_time(const struct calls *calls, int64_t call)
{
    return calls->cpu_ns[call] != NONE ? calls->cpu_ns[call] : calls->longest_ns[call];
}
