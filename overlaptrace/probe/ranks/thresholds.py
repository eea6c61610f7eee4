"""The numbers that shape the probe's experiments. Those behind its verdicts belong to the analysis."""

# The three-run experiment.
# Work must outlast the communication, and any more of it only adds noise.
WORK_PER_COMMUNICATION, MOST_WORK_PER_COMMUNICATION = 1.3, 4
# The machine's load can change between fitting the work and using it.
REFITS = 2
# TCP takes several steps to settle its windows after the traffic changes, or fewer if they are long.
WARM_UP_STEPS, FEWEST_WARM_UP_STEPS, WARM_UP_SECONDS = 8, 3, 0.3
# Tens of microseconds: often enough to keep a link busy, and long beside a Test's own cost.
POLL_EVERY_UNITS = 16
# Below this size TCP timings do not repeat, so no hidden share is given between hosts.
SMALLEST_HIDDEN_BYTES = 256 * 1024
# A rank that lost more than this to other processes moves a hidden share by as much.
MOST_TIME_OFF_CORE = 0.2

# The traced steps.
# Enough messages to show an order, and for one that lands whole by chance not to decide.
BURST_MESSAGES = 4
# The receiver posts first. Had it already seen the peer's message, its Start would do the copy.
HEAD_START_SECONDS = 0.001
# A progress thread needs a time slice of its own, and then longer than the transfer takes alone.
SHORTEST_PAUSE_SECONDS, PAUSE_PER_TRANSFER = 0.006, 1.5

# The eager limit.
# A send has this long to complete: a time slice, and its bytes on the slowest link to be expected.
EAGER_PATIENCE_SECONDS, SLOWEST_BYTES_PER_SECOND = 0.003, 1e7
# A busy machine can make an eager send look slow, but never the reverse.
EAGER_TRIES = 3

# Seconds for the repeats of one measurement, so that a whole probe of one host takes under a minute.
THREE_RUN_BUDGET, TRACED_BUDGET, LINK_BUDGET = 0.25, 0.15, 0.02

# With few repeats, two settings' ranges fall apart by chance often enough. A smaller change is none.
SMALLEST_CHANGE = 0.05
