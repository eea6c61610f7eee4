/* Notes, as a CUDA call is made, what CUPTI's records lack: addresses, its line, and whether MPI made it. */
#include "gpu/caller.h"
#include "gpu/cuda/cupti.h"
#include "gpu/journal.h"
#include "trace/thread.h"

#include <errno.h>

enum { MOST_IDS = 1024 };

#define INTEREST(domain, name, id, interest) [DOMAIN_##domain][id] = interest,
static const uint8_t interests[DOMAIN_RUNTIME + 1][MOST_IDS] = {WATCHED_CALLS(INTEREST)};

_Atomic uint64_t launches_made;

static unsigned interest_in(int domain, uint32_t id)
{
    return (unsigned)domain <= DOMAIN_RUNTIME && id < MOST_IDS ? interests[domain][id] : 0;
}

bool callbacks_count_as_launch(int domain, uint32_t id) { return interest_in(domain, id) & LAUNCHES; }

void callbacks_enable(void *subscriber)
{
    /* A release that is older than a call refuses its identifier, which is harmless. */
    for (int domain = DOMAIN_DRIVER; domain <= DOMAIN_RUNTIME; domain++)
        for (uint32_t id = 0; id < MOST_IDS; id++)
            if (interests[domain][id])
                cupti.EnableCallback(1, subscriber, domain, id);
}

static void note_addresses(struct gpu_record *note, unsigned interest, const word *parameters)
{
    if (interest & (COPIES | COPIES_TO_PEER)) {
        note->first = parameters[interest & COPIES ? 1 : 2];
        note->second = parameters[0];
    } else if (interest & COPIES_A_BATCH && parameters[3] == 1 && parameters[0] && parameters[1]) {
        /* The copies of a longer batch may share one record, so their addresses would say nothing. */
        note->first = *(const word *)parameters[1];
        note->second = *(const word *)parameters[0];
    }
}

void callbacks_handle(void *unused, int domain, uint32_t id, const struct callback_data *data)
{
    (void)unused;
    static _Thread_local unsigned depth; /* a runtime call makes driver calls */
    unsigned interest = interest_in(domain, id);
    if (!interest || !journal_is_recording())
        return;
    if (data->site != API_ENTER) {
        depth -= depth > 0;
        return;
    }
    int programs_errno = errno;
    bool outermost = !depth++, in_mpi = this_thread && this_thread->open_call;
    struct gpu_record note = {.kind = GPU_CALLER, .flags = in_mpi, .correlation = data->correlation};
    if (data->parameters)
        note_addresses(&note, interest, data->parameters);
    if (interest & SYNCS && outermost && !in_mpi)
        note.name = caller_site();
    if (in_mpi || note.name || note.first)
        journal_put(note);
    if (interest & LAUNCHES && outermost)
        launches_made++;
    if (interest & RESETS)
        cupti.ActivityFlushAll(0);
    errno = programs_errno;
}
