/* The stages of an Evidence, for a kernel. The classes of the same names explain their columns. */
#pragma once

#include "arrays/axis.h"
#include "arrays/intervals.h"
#include "trace/tables.h"

#define NEVER INT64_MAX

TABLE(thresholds, int64_t LARGE_BYTES, SMALLEST_BLOCKING_BYTES, CALL_OVERHEAD_NS, LASTING_OPERATIONS;
      int64_t LASTING_BYTES, SURE_WINDOW_NS, SOCKET_CALL_NS, COPY_CALL_NS, FEWEST_WORDS, ROUNDS_FOR_EACH_PEER;
      double EQUALLY_LATE, SMALLEST_WINDOW, BULK_OF_WORK, QUICK_COPY, SLOWEST_COPY, SLOWEST_SOCKET_COPY;
      double HOST_MEMORY_CEILING, OTHER_MEMORY_CEILING, SLOWER_THAN_LINK, MOSTLY_COVERED;
      double BEFORE_THE_CALL, BEFORE_THE_CALL_NS);

/* `calls` has a row for each communication call, and the other two for each of Trace.calls. */
TABLE(activity, int32_t *calls; int64_t *call_start, *call_end);
TABLE(lifetimes, bool *is_send, *is_receive, *is_collective, *communicates, *selected, *nonblocking;
      bool *is_lasting, *inter_node; int32_t *partner, *awaited;
      int64_t *size, *post, *posted, *peer_post, *ready, *last_call, *complete);
TABLE(landed, bool *observed, *on_device, *end_to_end; int32_t *carrier;
      int64_t *start, *end, *resumed, *stalled_ns; double *in_posts, *in_later_calls, *between_calls);
TABLE(movement, bool *through_kernel, *polled, *has_window, *held_peer; int32_t *longest_test;
      int64_t *done, *work_end; double *volume, *link_ns, *least_transfer_ns;
      double *paid_ns, *paid_in_posts_ns, *paid_in_tests_ns, *paid_at_end_ns);

/* The last communication call that began before this time, or NONE. `in_calls` is Activity.in_calls. */
static inline int64_t call_at(const struct activity *activity, struct intervals *in_calls, int64_t time)
{
    int64_t begun = count_up_to(in_calls->start, in_calls->count, time - 1, in_calls->last_found);
    in_calls->last_found = most(begun - 1, 0);
    return begun ? activity->calls[begun - 1] : NONE;
}

/* The most bytes a nanosecond that an operation can have moved, by the memory that it is in. */
static inline double memory_ceiling(const struct thresholds *thresholds, int memory)
{
    return memory == IN_HOST_MEMORY || memory == IN_PINNED_MEMORY ? thresholds->HOST_MEMORY_CEILING
                                                                  : thresholds->OTHER_MEMORY_CEILING;
}
