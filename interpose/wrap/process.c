#include "wrap/process.h"

#include "core/launcher.h"
#include "core/locks.h"
#include "core/settings.h"
#include "core/system.h"
#include "experiment/experiment.h"
#include "gpu/ending.h"
#include "gpu/runtimes.h"
#include "mpi/calibrate.h"
#include "mpi/communicators.h"
#include "mpi/facts.h"
#include "pmpi/abi.h"
#include "pmpi/hide.h"
#include "pmpi/library.h"
#include "pmpi/redirect.h"
#include "threads/callers.h"
#include "threads/collector.h"
#include "threads/cpus.h"
#include "trace/replace.h"
#include "watch/watch.h"
#include "wire/wire.h"
#include "wrap/measure_overhead.h"
#include "wrap/pickling.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static bool started;
static atomic_bool labelled;
static unsigned restarts;
static atomic_int open_count; /* the world, and each session */

/* The child shares the parent's mappings, so it must never write a record. */
static void disable_in_child(void) { recorder_state = RECORDER_DISABLED; }

/* A sanitizer's runtime calls the hook below before it is ready for instrumented code. */
#ifdef SANITIZED
static atomic_bool may_notice_loads;
#else
static atomic_bool may_notice_loads = true;
#endif

/* Each library calls this as it is initialised, if it is defined: a hook that gprof left. By then the loader
 * has filled in the references of all that it is loading. The program's own libraries come before on_load. */
EXPORT __attribute__((no_sanitize("address", "thread"))) void __gmon_start__(void)
{
    if (!PEEK(may_notice_loads))
        return;
    int programs_errno = errno;
    redirect_notice_load();
    runtimes_notice_load();
    errno = programs_errno;
}

__attribute__((constructor)) static void on_load(void)
{
    if (!settings.folder)
        settings_read();
    may_notice_loads = true;
    if (settings.folder) {
        locks_prepare();
        redirect_start();
        runtimes_notice_load();
    }
    /* A program that is linked to MPI may test for a function before it calls any. */
    if (dlsym(RTLD_NEXT, "MPI_Init"))
        library_bind();
    else
        hide_missing_weak_references();
    dlerror();
}

static bool start(void)
{
    if (abi.family == ABI_UNKNOWN) {
        warn_once("%s is not an MPI that overlaptrace knows (MPICH, Open MPI or standard ABI); the job runs "
                  "untraced",
                  library_path());
        return false;
    }
    locks_favour_this_thread();
    clock_start();
    calls_start();
    int rank = overlaptrace_launcher_rank();
    log_identity = (struct header){
        .version = FORMAT_VERSION,
        .run = settings.run,
        .world = overlaptrace_launcher_world(),
        .clock_domain = clock_domain(),
        .ticks_per_ns = clock_ticks_per_ns(),
        .rank = rank < 0 ? 0 : rank,
        .size = overlaptrace_launcher_size(),
        .pid = getpid(),
        .started_ns = clock_ns(CLOCK_REALTIME),
    };
    log_identity.process = hash_word(log_identity.clock_domain + clock_ns(CLOCK_MONOTONIC)) << 32 |
                           hash_word(clock_ns(CLOCK_REALTIME) ^ (uint64_t)log_identity.pid << 40);
    memcpy(log_identity.magic, FORMAT_MAGIC, sizeof log_identity.magic);
    gethostname(log_identity.host, sizeof log_identity.host - 1);
    pthread_atfork(NULL, NULL, disable_in_child);
    if (!thread_attach(THREAD_MAIN))
        return false;
    if (this_thread->log.window)
        replace_older_trace();
    facts_of_process(&this_thread->log);
    if (!redirect_covers(library_functions[PREFIX_PMPI][F_Get_processor_name]))
        log_fact(&this_thread->log, "unredirected=1");
    watch_start();
    pickling_start();
    return true;
}

bool process_wakes_for(enum function function)
{
    if (function != F_Init && function != F_Init_thread && function != F_Session_init)
        return false;
    if (!settings.folder || recorder_state == RECORDER_DISABLED)
        return false;
    static pthread_mutex_t waking = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&waking);
    /* A session may start after all else has ended. */
    if (started && recorder_state == RECORDER_IDLE)
        logs_resume();
    if (started && recorder_state == RECORDER_IDLE && (this_thread || thread_attach(THREAD_OTHER)))
        log_fact(&this_thread->log, "restarts=%u", ++restarts);
    started = started || start();
    if (started && recorder_state == RECORDER_IDLE && this_thread)
        threads_start(&this_thread->log);
    recorder_state = started ? RECORDER_ACTIVE : RECORDER_DISABLED;
    pthread_mutex_unlock(&waking);
    return started;
}

static void label(struct call *call, int rank, int size, bool spawned)
{
    if (atomic_exchange(&labelled, true))
        return;
    log_relabel(&call->thread->log, rank, size, spawned);
    facts_of_mpi(&call->thread->log);
    facts_of_cpus(&call->thread->log);
    overhead_start(measure_overhead());
    experiment_start(&call->thread->log);
}

void process_world_started(struct call *call)
{
    open_count++;
    word parent = 0;
    PMPI(Comm_get_parent, &parent);
    communicators_start_world(call);
    struct communicator world = communicator_of(call, abi.comm_world);
    label(call, world.rank, world.size, abi_is_communicator(parent));
    if (settings.calibrate)
        calibrate_at_start(call);
    fact_of_starvation(&call->thread->log, "start");
    spools_begin_run(log_identity.process);
}

void process_session_started(struct call *call, word session_at)
{
    open_count++;
    int rank = log_identity.rank, size = log_identity.size;
    communicators_start_session(handle_at(session_at, 0), &rank, &size);
    label(call, rank, size, false);
    spools_begin_run(log_identity.process);
}

void process_world_ending(struct call *call)
{
    fact_of_starvation(&call->thread->log, "end");
    facts_of_cpus(&call->thread->log); /* the program may have bound itself since */
    wire_end(&call->thread->log);
    if (settings.calibrate)
        calibrate_at_end(call);
    communicators_end_world();
    /* Programs do free the buffers of receives that they never complete. */
    if (open_count == 1)
        watch_abandon_all();
}

void process_ended_one(struct call *call)
{
    if (--open_count > 0)
        return;
    recorder_state = RECORDER_IDLE;
    watch_abandon_all();
    gpu_mpi_ended(&call->thread->log);
    caller_finish();
    threads_end();
    overhead_write(&call->thread->log);
    thread_write_anchor(call->thread);
    log_fact(&call->thread->log, "finalized=%u", restarts + 1); /* the call is not recorded in a pause */
    logs_finish();
    spools_end_run();
}
