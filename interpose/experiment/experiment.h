/* `run --experiment`: in every other block of steps, a burst of posts is followed by a hold until its
 * transfers are over, so that nothing overlaps. docs/experiment.md gives the method.
 *
 * The wrappers call these only if `experiment_runs`. */
#pragma once

#include "trace/call.h"

INTERNAL extern bool experiment_runs;

void experiment_start(struct log *log);

/* What a call that succeeded gave the burst. A blocking one gives nothing, but work may follow it too. */
struct posted {
    int count;
    word requests;
    int ready_partitions;
};

/* After the call's requests are in the table. If it holds, `end_again` makes that part of the call's time. */
void experiment_after_post(struct call *call, struct posted posted, void (*end_again)(struct call *));
void experiment_before_completion(struct call *call, int count, word requests);
/* With how many of its requests the call reported complete. */
void experiment_after_completion(struct call *call, int completed);
/* Before a call that frees these requests, or may complete them unrecorded. */
void experiment_forget(int count, word requests);
