"""The numbers that the search for time steps decides by, each with its reason."""


# Loops

FEWEST_ROUNDS = 3
# A fixed loop of up to this many rounds is the stages of a step. What comes every fifth round is occasional.
MOST_STAGES = 4
# No more places than this are looked at one by one, which bounds the time for thousands of them.
MOST_PLACES = 8
# Set-up and output mostly broadcast, gather and write. A loop that does no more counts for this much, and so
# does a single Krylov solve, or a function that is named as set-up, if another loop follows.
WEIGHT_OF_SET_UP = 0.25
# A few calls far apart are less likely the main loop than many are, up to this many.
CONVINCING_ROUNDS = 30
# A loop that takes less of the run than this is not what the program is about.
LEAST_SHARE_OF_RUN = 0.02

# From a loop to the one round it

# A fixed loop of messages may be part of a step up to this many rounds, as over the faces of a cube,
MOST_FACES = 6
# and up to this many if its peers or sizes take turns, as over 26 neighbours or the levels of multigrid.
MOST_NEIGHBOURS = 32
# A pattern holds if this share of the rounds keep to it.
REGULAR = 0.9
# A few runs of a loop that tests no convergence are the parts of a simulation, such as heating and cooling.
FEWEST_UNEXPLAINED = 6
# Occasional tasks are made occasional to be cheap. What takes this share of the time or calls is not one.
LARGE_SHARE = 0.4
# Calls come in bursts if no more than this share of the work lies within them.
WORK_IN_BURSTS, WORK_IN_LONG_BURSTS = 0.15, 0.03
# A solver may hold this much, and more if its solves are alike in length, unlike runs between chance delays.
WORK_IN_SOLVES, WORK_IN_STEADY_SOLVES = 0.5, 0.75
# Among more rounds than this, a long gap may be only another process's turn on the core.
LONGEST_BURST = 100

# Marked steps, edges and the ranks' agreement

# A region of another name is the step if it holds this share of the time and calls while it repeats.
NEARLY_ALL = 0.9
# The gap before the first step, or after the last, has room for the usual gap from this share of it.
ROOM = 0.7
# Ranks agree roughly if their counts differ by one, or by this share.
NEARLY = 0.02
