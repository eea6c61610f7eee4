/* Where the process may run. */
#pragma once

struct log;

/* `cpus`: those that any of the program's threads may use. `host_cpus`: all that a binding could give them.
 * Each is in hexadecimal, with CPU 0 as the lowest bit. `machine` is the same for containers that have host
 * names of their own, but share these CPUs. */
void facts_of_cpus(struct log *log);
