/* `run --force` leaves an older trace alone until the new job has a file of its own. */
#pragma once

/* Removes the files that are named in the lists of OVERLAPTRACE_REPLACES. Of the ranks that see a list, the
 * one that removes it does the work. */
void replace_older_trace(void);
