/* Sorting for times that are nearly in order. */
#pragma once

#include "native/kernel.h"

#include <string.h>

struct timed {
    int64_t time;
    int64_t code;
};

enum { SHORT_RUN = 32 };

/* A stable merge sort that moves only what is out of place. `spare` has room for half of them. */
static void sort_by_time(struct timed *items, int64_t count, struct timed *spare)
{
    if (count <= SHORT_RUN) {
        for (int64_t next = 1; next < count; next++) {
            struct timed moved = items[next];
            int64_t at = next;
            for (; at && items[at - 1].time > moved.time; at--)
                items[at] = items[at - 1];
            items[at] = moved;
        }
        return;
    }
    int64_t right = count / 2, left = right;
    sort_by_time(items, right, spare);
    sort_by_time(items + right, count - right, spare);
    while (left && items[left - 1].time > items[right].time)
        left--;
    int64_t waiting = right - left;
    memcpy(spare, items + left, waiting * sizeof *items);
    for (int64_t taken = 0; taken < waiting; left++)
        items[left] =
            right < count && items[right].time < spare[taken].time ? items[right++] : spare[taken++];
}
