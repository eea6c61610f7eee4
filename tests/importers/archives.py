"""Small OTF2 archives with exact times in microseconds, laid out as Score-P or EZTrace writes them."""

import contextlib

import _otf2
import otf2
from otf2 import GroupType, Paradigm

KIB = 1024


class Thread:
    def __init__(self, archive, location):
        self._archive, self.events = archive, archive.writer.event_writer_from_location(location)

    @contextlib.contextmanager
    def region(self, name, start, end, **more):
        region = self._archive.region(name, **more)
        self.events.enter(start, region)
        yield
        self.events.leave(end, region)

    def call(self, name, start, end, *events, **more):
        """Each event is the name of the writer's method, and its arguments."""
        with self.region(name, start, end, **more):
            for method, *arguments in events:
                getattr(self.events, method)(start, *arguments)


class Archive:
    def __init__(self, writer, ranks, is_eztrace):
        self.writer, self.definitions, self._is_eztrace = writer, writer.definitions, is_eztrace
        self._node = self.definitions.system_tree_node("n1", "a.out" if is_eztrace else "node")
        self._groups = [
            self.definitions.location_group(f"MPI Rank {rank}", system_tree_parent=self._node)
            for rank in range(ranks)
        ]
        self._locations = [
            self.definitions.locations.create(f"P#{rank}T#0" if is_eztrace else "Master thread", group=group)
            for rank, group in enumerate(self._groups)
        ]
        self.group(range(ranks), GroupType.COMM_LOCATIONS)
        self.world = self.definitions.comm("MPI_COMM_WORLD", self.group(range(ranks)))
        self.ranks = [Thread(self, location) for location in self._locations]

    def group(self, ranks, kind=GroupType.COMM_GROUP):
        members = [self._locations[rank] for rank in ranks]
        return self.definitions.groups.create("", group_type=kind, paradigm=Paradigm.MPI, members=members)

    def intercommunicator(self, one, other):
        """The package cannot write its InterComm, so the library defines a Comm's number again as one."""
        groups = self.group(one), self.group(other)
        inter = self.definitions.comm("inter", groups[0])
        writer = _otf2.Archive_GetGlobalDefWriter(self.writer.handle)
        references = (inter._ref, 0, groups[0]._ref, groups[1]._ref, 2**32 - 1, _otf2.COMM_FLAG_NONE)
        _otf2.GlobalDefWriter_WriteInterComm(writer, *references)
        return inter

    def region(self, name, paradigm=None, **more):
        usual = Paradigm.MPI if name.startswith("MPI_") else Paradigm.COMPILER
        paradigm = Paradigm.USER if self._is_eztrace else usual if paradigm is None else paradigm
        return self.definitions.region(name, paradigm=paradigm, **more)

    def thread(self, rank, name, **more):
        return Thread(self, self.definitions.locations.create(name, group=self._groups[rank], **more))


@contextlib.contextmanager
def written(folder, ranks=2, is_eztrace=False):
    with otf2.writer.open(str(folder), timer_resolution=10**6, chunk_size_events=256 * KIB) as writer:
        writer.creator = "" if is_eztrace else "Score-P 8.4"
        yield Archive(writer, ranks, is_eztrace)
