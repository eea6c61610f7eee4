/* The table of requests: which operations each handle stands for. */
#pragma once

#include "core/handles.h"
#include "mpi/operations.h"

struct request {
    struct entry entry;
    word variable; /* where the program first stored the handle */
    /* Sends that finish at once share one handle. The oldest is in the table, and the rest queue behind it.
     */
    struct request *twin, *last_twin;
    struct operation operations[2];
    int operation_count;
    bool active, cancel_asked;
    bool status_is_empty; /* MPI_Isendrecv: some libraries do not fill it in */
    /* Of a persistent request: */
    bool persistent;
    enum function made_by;
    struct layout *layout;
};

/* After a call that posted its operations and gave the program a request for them. */
void request_posted(struct call *call, int result, word request_at);
/* After an _init call. `buffer` is the receive buffer, if it has one. */
void request_prepared(struct call *call, struct buffer buffer, word request_at);
void requests_start(struct call *call, int count, word requests);
/* After the Start call. */
void requests_started(struct call *call, int result, int count, word requests);
void request_cancelling(word request_at);

/* The request behind a handle that the program keeps at `variable`. Unless it is persistent or `keep` is
 * set, it leaves the table and is the caller's to release or put back. */
struct request *request_claim(word handle, word variable, bool keep);
void request_put_back(struct request *request);
void request_release(struct thread *thread, struct request *request);
/* Takes any request out of the table, persistent or not. */
struct request *request_remove(word handle, word variable);
