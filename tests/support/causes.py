"""The programs of causes.c and causes.py, with what the report must say of each."""

import re
from typing import NamedTuple

from support import mpis


def program(mpi, file="causes.c"):
    """A call that ends a function must keep that function's line."""
    return mpi.build(file, "-O3", "-fno-optimize-sibling-calls")


class Cause(NamedTuple):
    name: str
    kind: str
    ranks: int = 2
    file: str = "causes.c"

    def command(self, mpi):
        return [*program(mpi, self.file), self.name]

    @property
    def line(self):
        lines = (mpis.PROGRAMS / self.file).read_text().splitlines()
        marked = (n for n, line in enumerate(lines, start=1) if re.search(rf"(/\*|#) {self.name}\b", line))
        return f"{self.file}:{next(marked)}"


CAUSES = {
    cause.name: cause
    for cause in (
        Cause("cells_nonblocking", "small-messages"),
        Cause("rows_both_ways", "small-messages"),
        Cause("single_puts", "small-messages"),
        Cause("sums_and_maxima", "small-collectives"),
        Cause("parameters", "small-collectives"),
        Cause("python_sums", "small-collectives", file="causes.py"),
        Cause("one_channel_of_an_image", "slow-datatype"),
        Cause("particles", "slow-datatype"),
        Cause("shuffled_tags", "unexpected-messages"),
        Cause("pieces_in_turn", "wait-for-all"),
        Cause("in_order_of_rank", "wait-for-all", ranks=4),
        Cause("ranks_on_one_core", "shared-core"),
        Cause("threads_on_one_core", "shared-core", ranks=1),
        Cause("busy_target", "busy-peer"),
        Cause("busy_receiver", "busy-peer"),
        Cause("busy_member", "busy-peer"),
        Cause("late_partitions", "late-sender"),
        Cause("barrier_between_phases", "needless-barrier"),
        Cause("barrier_in_each_step", "needless-barrier"),
        Cause("split_in_each_step", "repeated-creation"),
        Cause("window_in_each_step", "repeated-creation"),
        Cause("pickled_list", "pickling", file="causes.py"),
    )
}
