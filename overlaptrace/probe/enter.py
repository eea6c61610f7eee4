"""The script that the launcher starts, with the job's plan as its argument.

The ranks' Python need not have overlaptrace, so `ranks` is imported as a package of its own, from this
script's folder.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))
    importlib.import_module("ranks.main").main(sys.argv[1])
