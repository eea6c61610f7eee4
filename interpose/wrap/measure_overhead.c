#include "wrap/measure_overhead.h"

#include "mpi/requests.h"
#include "pmpi/library.h"
#include "sites/python.h"
#include "sites/sites.h"
#include "wrappers.h"

enum {
    BATCHES = 15,
    TURNS = 32,
    STACK_WORDS = 32,
    /* Far more than a batch can write, the definitions of its sites included. */
    RECORDS = 2048,
    /* No ABI has a request with either handle. */
    RECEIVE_HANDLE = 1,
    SEND_HANDLE = 3,
};

static int stub_irecv(word buffer, word count, word datatype, word peer, word tag, word comm, word request_at)
{
    (void)buffer, (void)count, (void)datatype, (void)peer, (void)tag, (void)comm;
    handle_put(request_at, 0, RECEIVE_HANDLE);
    return 0;
}

static int stub_isend(word buffer, word count, word datatype, word peer, word tag, word comm, word request_at)
{
    (void)buffer, (void)count, (void)datatype, (void)peer, (void)tag, (void)comm;
    handle_put(request_at, 0, SEND_HANDLE);
    return 0;
}

/* The zeroed status that the wrapper passes describes the empty message from rank 0 that is posted. */
static int stub_waitall(word count, word requests, word statuses)
{
    (void)count, (void)requests, (void)statuses;
    return 0;
}

static int stub_test(word request_at, word flag_at, word status)
{
    (void)request_at, (void)status;
    return *(int *)flag_at = 0;
}

static void exchange(void)
{
    word requests[2] = {0};
    stubbed_Irecv(0, 0, abi.byte, 0, 0, abi.comm_world, (word)requests);
    stubbed_Isend(0, 0, abi.byte, 0, 0, abi.comm_world, (word)requests + abi.handle_bytes);
    stubbed_Waitall(2, (word)requests, abi.status_ignore);
}

static void poll_in_vain(void)
{
    word request = abi.request_null;
    int done;
    stubbed_Test((word)&request, (word)&done, abi.status_ignore);
}

/* With no recent site to go by, the poll has to look up one trail. */
static void poll_from_elsewhere(void)
{
    static _Thread_local struct recent_site *recent;
    for (struct recent_site *site = this_thread->recent_sites;
         !recent && site < this_thread->recent_sites + LENGTH(this_thread->recent_sites); site++)
        if (site->address && site->function == F_Test)
            recent = site;
    if (recent)
        recent->address = NULL;
    poll_in_vain();
}

static struct stack_word deep_stack[STACK_WORDS];

static void compare_words(void)
{
    volatile unsigned count = STACK_WORDS;
    count = first_changed(deep_stack, 0, count);
}

static void find_interpreter(void) { python_key(0); }

static void read_interpreter(void) { python_key(STACK_WORDS); }

static int ascending(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static double median_ns(void (*turn)(void), struct record *records)
{
    struct log *log = &this_thread->log;
    int64_t ticks[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        *log = (struct log){
            .cursor = records, .limit = records + RECORDS, .slot = HEADER_SLOTS, .full_at = UINT64_MAX};
        this_thread->folds.count = 0;
        uint64_t start = clock_ticks();
        for (int i = 0; i < TURNS; i++)
            turn();
        ticks[batch] = (int64_t)(clock_ticks() - start);
        memset(records, 0, (size_t)(log->cursor - records) * sizeof *records);
    }
    qsort(ticks, BATCHES, sizeof *ticks, ascending);
    return (double)ticks[BATCHES / 2] / TURNS / clock_ticks_per_ns();
}

static double beyond(double ns, double base_ns) { return ns > base_ns ? ns - base_ns : 0; }

static void free_thread(struct thread *thread)
{
    for (struct request *request = thread->spare_requests, *next; request; request = next) {
        next = request->twin;
        free(request);
    }
    sites_free(thread);
    free(thread->scratch);
}

struct prices measure_overhead(void)
{
    struct {
        struct thread thread;
        struct record records[RECORDS];
    } *temporary = PEEK(recording_stopped) || watch_pending() ? NULL : calloc(1, sizeof *temporary);
    if (!temporary)
        return (struct prices){0};
    void **stubs = library_functions[PREFIX_STUB];
    stubs[F_Irecv] = stub_irecv;
    stubs[F_Isend] = stub_isend;
    stubs[F_Waitall] = stub_waitall;
    stubs[F_Test] = stub_test;

    struct thread *thread = this_thread;
    struct caller caller = inside_wrapper;
    this_thread = &temporary->thread;
    inside_wrapper.stack = NULL;
    datatype_bytes(&(struct call){.thread = this_thread}, abi.byte, 1); /* a count of 0 would not cache it */
    struct prices prices;
    prices.call_ns = median_ns(exchange, temporary->records) / 3;
    prices.empty_poll_ns = median_ns(poll_in_vain, temporary->records);
    prices.trail_ns = beyond(median_ns(poll_from_elsewhere, temporary->records), prices.empty_poll_ns);
    for (int i = 0; i < STACK_WORDS; i++)
        deep_stack[i].at = &deep_stack[i].value;
    prices.stack_word_ns = median_ns(compare_words, temporary->records) / STACK_WORDS;
    prices.python_site_ns = median_ns(find_interpreter, temporary->records);
    unsigned frames = python_key(STACK_WORDS).frames;
    prices.python_frame_ns =
        frames ? beyond(median_ns(read_interpreter, temporary->records), prices.python_site_ns) / frames : 0;
    inside_wrapper = caller;
    this_thread = thread;

    free_thread(&temporary->thread);
    free(temporary);
    return prices;
}
