"""The numbers that the analysis decides by, by subject, each with its reason.

Those that find the time steps stand in loops/thresholds.py, and those of one finding in its module. A kernel
reads the ones that evidence.h lists.
"""

# Sizes of messages

# The recorder watches receives from this size up. Libraries buffer most sends below it.
LARGE_BYTES = 16 << 10
# Up to this size a message costs more for being one than for its bytes, through memory or an RDMA network.
SMALL_BYTES = 4 << 10
# Below this size one fragment can be the whole message, so a Test that carries it proves nothing.
SMALLEST_BLOCKING_BYTES = 256 << 10
# File systems move at least this much at a time: a stripe of Lustre's, or a block of GPFS's.
SMALL_ACCESS_BYTES = 1 << 20

# What is worth saying

# Findings that cost less than this share of the run, and of its steps, are left out.
SMALLEST_FINDING = 0.01
# Steps that take less than this share of the run do not stand for it.
LEAST_PHASE_SHARE = 0.05
# Root causes of less than this share of all waiting are within the noise of equal work.
SMALLEST_ROOT_CAUSE = 0.01
# The ranks that are named for a cause are the fewest that account for this share of it.
MOST_OF_A_CAUSE = 0.8
# Bounds on the hidden share that lie further apart than the first get a note, and than the second no figure.
WIDE_BOUNDS, WIDEST_BOUNDS = 0.25, 0.5
# An import that lacks the ends of requests claims none of their time, so its estimate is just the low bound.
WIDEST_BOUNDS_WITH_NO_ESTIMATE = 0.1

# Habits: the share of a line's like operations that a finding about transfers takes, so as not to be noise

HABIT = 1 / 3
# A Test that was only slow, or an order that was only chance, looks like these now and then.
HABIT_OF_BLOCKING, HABIT_OF_SERIALIZING = 0.5, 0.6
# A progress thread that is short of a core misses a step now and then.
HABIT_BESIDE_A_PROGRESS_THREAD = 2 / 3

# Work, polls and naps

# The longest gap between two polls that is only the loop itself, as in interpose/trace/call.c.
NATIVE_SPIN_NS, PYTHON_SPIN_NS = 500, 3000
# After a long poll, cold caches and the recorder's own reading of the CPU clock widen that gap.
SPIN_SHARE_OF_POLL, LONGEST_SPIN_NS = 0.05, 100_000
# Shorter stretches of compute, such as those between the posts of one exchange, hide nothing.
SHORTEST_WORK_NS = 20_000
# Going to sleep and waking up take this much CPU time at most, on cold caches and in Python.
LONGEST_WAKING_NS = 100_000
# Two sleeps are alike within this factor. It also lies between one more nap, which a loop with the sleep
# at its bottom takes after it succeeds, and two.
ALIKE = 1.5
# One kind of a thread's samples is sparse beside the other if they lie this many times further apart.
SPARSER = 2

# Time in calls

# What a call costs whatever it moves.
CALL_OVERHEAD_NS = 1000
# Operations in flight together share time by their bytes, and each counts for this many more.
WEIGHT_OF_AN_OPERATION = 1024
# A request is lasting if its rank posts this many others before its last call, and one more for each so many
# of its bytes. Each of those calls could move a fragment of it, so it is over long before most of them.
LASTING_OPERATIONS, LASTING_BYTES = 256, 1024
# A peer's send and receive are equally late if they lie within this share of the wait of each other.
EQUALLY_LATE = 0.1
# Work shorter than this share of the exposed transfer beside it is no window, unless it is plainly meant.
SMALLEST_WINDOW, SURE_WINDOW_NS = 0.1, 2_000_000
# Interrupts in a Test loop look like scraps of work, so the work is over when this share of it is.
BULK_OF_WORK = 0.9

# Links, copies and what was seen of them

# Bytes a nanosecond, that is GB/s. A message through memory or an RDMA network seldom moves outside these.
# Calls that were cheaper than the first prove nothing: links between GPUs are several times faster.
QUICK_COPY, SLOWEST_COPY = 50.0, 1.0
# The call that makes a copy within a host takes no longer than this besides.
COPY_CALL_NS = 50_000
# A receiver that is outside MPI for this share of a blocked send is what fills the buffers. Behind a slow
# link it would spend the time in its receives.
RECEIVER_IS_SLOWER = 0.75
# Every library has room for this many small messages.
FULL_BUFFERS = 8
# What no transfer exceeds, by where it ends. Host memory is reached by one core, or over sixteen lanes of
# PCIe 6. Any other may be a GPU's, which two ranks can share.
HOST_MEMORY_CEILING, OTHER_MEMORY_CEILING = 128.0, 4000.0
# What a plain loop reads and writes in that time, on one core.
USUAL_COPY = 10.0
# Taking bytes that have already arrived out of the kernel's socket buffer costs no more than this.
SLOWEST_SOCKET_COPY, SOCKET_CALL_NS = 0.5, 200_000
# The kernel's own work on TCP's bytes runs at about this rate, and takes no longer than the calls' part.
KERNEL_TCP = 2.0
# How far a link's time in the run may stray from its calibration.
CALIBRATION_TOLERANCE = 0.15
# A rate is learnt from at least this many stretches of arrivals, with bounds this far outside the quartiles.
FEWEST_ARRIVALS, ARRIVAL_TOLERANCE = 4, 0.05
# A message that took this many times its calibrated time was held up by something else than the link.
SLOWER_THAN_LINK = 1 + 2 * CALIBRATION_TOLERANCE
# Looks can skip a buffer, so the time in which words landed may reach back over earlier calls. It is the last
# call's alone if no more than this share of it, and this much besides, lies before that call.
BEFORE_THE_CALL, BEFORE_THE_CALL_NS = 0.1, 5000
# With fewer changed words than this, a receive counts as unobserved.
FEWEST_WORDS = 4
# Shares of a message. A GPU's copies must cover the first, and whatever covers the second saw it end to end.
LEAST_COVERED, MOSTLY_COVERED = 0.25, 0.6

# The experiment

# It takes so many steps of each kind, and blocks as written, to have a scatter to go by.
FEWEST_STEPS, FEWEST_BLOCKS = 8, 3
# The recorder's first five blocks, which give that.
STEPS_OF_AN_EXPERIMENT = 30
# This share of a block is left out, up to so many steps. TCP's pacing takes about four to adapt.
SETTLING, MOST_SETTLING_STEPS = 0.4, 4
# A held step is left out if more than this share of its bytes could move beside work all the same.
MOST_UNHELD = 0.25
# A step is left out if a rank had no CPU for more than this share of the usual communication time.
MOST_OFF_CPU = 0.25
# A share that is this far beyond what can be shows that the holds changed more than the overlap.
BEYOND_DOUBT = 0.05
# A step that lies further than this many interquartile ranges outside the quartiles counts as lying there.
FAR_OUT = 1.0

# GPUs

# Steps without kernels are the host's if this many come in a row, or if one is this long beside the rest.
FEWEST_HOST_STEPS, SHORTEST_HOST_STEP = 3, 0.3
# A transfer that no copy shows may have stood behind the kernels, if this share of it came after them.
LEFT_AFTER_KERNELS = 0.01
# A call that lasted through this share of a copy waited for it. The rest allows for the GPU's clock.
WITHIN_CALL = 0.9

# Notes and hangs

# The GPU's clock is off if this share of its work starts this long before its own launch.
EARLY_START_NS, MOST_EARLY_STARTS = 20_000, 0.01
# Imported clocks that may be further apart than this are worth a note.
LOOSE_CLOCKS_NS = 100_000
# The share of its run for which a rank may lack a CPU before that is worth saying.
MOST_STARVED = 0.1
# In a job that is still running, ranks that have waited less than this may be about to go on.
SHORTEST_HANG_SECONDS = 1.0

# Collectives

# The longest usual algorithm is a ring, which a reduction goes round twice: to reduce, and to hand out.
ROUNDS_FOR_EACH_PEER = 2
