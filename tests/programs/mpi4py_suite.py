"""usage: mpi4py_suite.py SUITE RESULTS MODULES [LEFT_OUT...]

Runs the modules of mpi4py's own test suite that match the glob MODULES, less the tests whose names match a
LEFT_OUT glob. Each rank writes "name outcome" lines to RESULTS.RANK as it goes, so a hang shows where.
"""

import fnmatch
import sys
import unittest

from mpi4py import MPI


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


class Outcomes(unittest.TestResult):
    def __init__(self, file):
        super().__init__()
        self.file = file

    def tallies(self):
        return {"failed": len(self.failures), "error": len(self.errors), "skipped": len(self.skipped)}

    def startTest(self, test):
        self.before = self.tallies()
        print(test.id(), end=" ", file=self.file, flush=True)

    def stopTest(self, test):
        grown = [name for name, count in self.tallies().items() if count > self.before[name]]
        print(grown[0] if grown else "passed", file=self.file, flush=True)


suite, results, modules, *left_out = sys.argv[1:]
sys.dont_write_bytecode = True
tests = flatten(unittest.TestLoader().discover(suite, modules))
kept = [test for test in tests if not any(fnmatch.fnmatchcase(test.id(), glob) for glob in left_out)]
with open(f"{results}.{MPI.COMM_WORLD.rank}", "w") as file:
    outcomes = unittest.TestSuite(kept).run(Outcomes(file))
for test, traceback in outcomes.failures + outcomes.errors:
    print(test.id(), traceback, file=sys.stderr)
