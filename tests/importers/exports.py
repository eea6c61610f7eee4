"""Nsight Systems exports of small MPI runs, laid out as nsys 2026.1 writes them."""

import sqlite3

US = 1000
WORLD = 0x44000000
_HEADINGS = {
    "MPI_P2P_EVENTS": "start, end, globalTid, textId, commHandle, tag, remoteRank, size, requestHandle",
    "MPI_COLLECTIVES_EVENTS": "start, end, globalTid, textId, commHandle, rootRank, size, recvSize",
    "MPI_START_WAIT_EVENTS": "start, end, globalTid, textId, requestHandle",
    "MPI_OTHER_EVENTS": "start, end, globalTid, textId",
    "MPI_COMMUNICATORS": "rank, timestamp, commHandle, parentHandle, localRank, size, commUid",
    "MPI_RANKS": "globalTid, rank",
    "TARGET_INFO_SYSTEM_ENV": "name, value",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "StringIds": "id, value",
}


def write_export(path, tables):
    with sqlite3.connect(path) as database:
        for heading, rows in tables.items():
            database.execute(f"CREATE TABLE {heading}")
            for row in rows:
                database.execute(f"INSERT INTO {heading} VALUES ({', '.join('?' * len(row))})", row)
    database.close()
    return path


class Rank:
    """One rank's file. Times are microseconds of true time; its wall clock is `ahead_us` off."""

    def __init__(self, rank, size, host="node", ahead_us=0, from_the_start=True):
        self.rank, self._thread = rank, ((100 + rank) << 24) + 100 + rank
        self.rows = {name: [] for name in _HEADINGS}
        self.rows["MPI_RANKS"].append((self._thread, rank))
        self.rows["TARGET_INFO_SYSTEM_ENV"] += [("Hostname", host)] * bool(host)
        self.rows["TARGET_INFO_SESSION_START_TIME"].append((1_700_000_000 * 10**9 + ahead_us * US,))
        self.communicator(0, WORLD, 0, rank, size, 1)
        if from_the_start:
            self.other("MPI_Init", -10, 0)

    def string(self, text):
        strings = self.rows["StringIds"]
        if text not in (known := [value for _, value in strings]):
            strings.append((len(strings), text))
            return len(known)
        return known.index(text)

    def _add(self, table, function, start, end, *more):
        self.rows[table].append((start * US, end * US, self._thread, self.string(function), *more))

    def communicator(self, time, handle, parent, place=None, size=None, uid=None):
        self.rows["MPI_COMMUNICATORS"].append((self.rank, time * US, handle, parent, place, size, uid))

    def message(self, function, start, end, peer, tag=0, size=8, request=None, comm=WORLD):
        self._add("MPI_P2P_EVENTS", function, start, end, comm, tag, peer, size, request)

    def collective(self, function, start, end, sent=None, received=None, root=None, comm=WORLD):
        self._add("MPI_COLLECTIVES_EVENTS", function, start, end, comm, root, sent, received)

    def requests(self, function, start, end, *requests):
        for request in requests:
            self._add("MPI_START_WAIT_EVENTS", function, start, end, request)

    def other(self, function, start, end):
        self._add("MPI_OTHER_EVENTS", function, start, end)

    def write(self, folder):
        tables = {f"{name}({_HEADINGS[name]})": rows for name, rows in self.rows.items() if rows}
        return write_export(folder / f"rank{self.rank}.sqlite", tables)
