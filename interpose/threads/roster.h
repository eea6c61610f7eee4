/* The threads of the process: those that exist when MPI starts, and each that pthread_create makes later. */
#pragma once

#include "threads/history.h"
#include "threads/ring.h"

enum { MOST_THREADS = 2048 };
enum slot_use { SLOT_FREE, SLOT_CLAIMED, SLOT_READY };

/* Whoever claims it fills it in. Once it is ready, only the collector touches it. */
struct slot {
    _Atomic enum slot_use use;
    void *(*run)(void *);
    void *argument;
    int tid;
    bool foreign;   /* MPI's or the recorder's, and so never the program's work */
    bool of_driver; /* foreign too, until driver_threads_compute */
    bool wants_ring, met;
    struct ring *ring;
    uint64_t opened_ns, cpu_ns;
    enum thread_state state, last_absence;
    struct history history;
};

extern struct slot roster[MOST_THREADS];
/* No slot from here on has ever been used. */
extern atomic_uint roster_length;
/* Threads that found no slot. */
extern atomic_uint roster_overflow;

/* The threads that this one makes are a device driver's. hwloc may start them inside MPI, and never use them.
 */
extern _Thread_local bool makes_driver_threads;
/* The program uses a device that is the host's own cores, so those threads do its work. */
extern atomic_bool driver_threads_compute;

/* Lists the threads that exist, with the calling one first. True if they can be sampled. */
bool roster_open(bool sample);
/* New threads are no longer listed. */
void roster_close(void);
/* Gives the slot's thread a ring, if the kernel will. */
void roster_sample(struct slot *slot);
/* Makes a driver's thread the program's, once it is one that computes and can be sampled. */
void roster_adopt(struct slot *slot);
