/* The main thread posts small messages. Helpers complete them, while it goes on with messages of its own. */
#include "cases.h"

#include <pthread.h>

enum { HELPERS = 2, EACH = 5, ROUNDS = 3000, OWN_TAG = 99 };

static MPI_Request handed[HELPERS][2 * EACH];

static void *complete(void *requests)
{
    MPI_Waitall(2 * EACH, requests, MPI_STATUSES_IGNORE);
    return NULL;
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    int in[HELPERS][EACH], own[2];
    for (int helper = 0; helper < HELPERS; helper++)
        for (int i = 0; i < EACH; i++) {
            MPI_Irecv(&in[helper][i], 1, MPI_INT, rank, helper, WORLD, &handed[helper][i]);
            MPI_Isend(&rank, 1, MPI_INT, rank, helper, WORLD, &handed[helper][EACH + i]);
        }
    pthread_t threads[HELPERS];
    for (int helper = 0; helper < HELPERS; helper++)
        pthread_create(&threads[helper], NULL, complete, handed[helper]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        MPI_Irecv(own, 2, MPI_INT, rank, MPI_ANY_TAG, WORLD, &requests[0]);
        MPI_Isend(&round, 1, MPI_INT, rank, OWN_TAG, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(own[0] == round);
    }
    for (int helper = 0; helper < HELPERS; helper++)
        pthread_join(threads[helper], NULL);
    return finish();
}
