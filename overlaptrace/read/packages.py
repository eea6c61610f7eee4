"""Which frame of a stack is the user's own.

A file belongs to an installation, to a project, or to neither. Code is the user's unless it belongs to
another one than the program does.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from overlaptrace.trace import NONE, Frame

_PARTS_OF_A_PREFIX = r"(?:s?bin|lib|lib32|lib64|libexec|include|share)"
_GENERATED = re.compile(r"/(\.cache|__pycache__|[^/]*(jitcache|-cache-uid)[^/]*)/")
# A depot's packages and binaries, and the standard library.
_OF_JULIA = re.compile(
    r"/packages/[^/]+/[A-Za-z0-9]{5}/(src|ext|lib)/.*\.jl$|/artifacts/[0-9a-f]{40}/|/share/julia/stdlib/"
)
# Installations that their paths give away. The match is the root.
_INSTALLED = re.compile(
    r".*/(?:site|dist)-packages/[^/]+"
    r"|.*/lib(?:64)?/python3[\d.]*t?(?=/)"
    rf"|/usr(?:/local)?(?=/{_PARTS_OF_A_PREFIX}/)|/lib(?:64)?(?=/)"
    r"|/(?:opt|nix/store|gnu/store|cvmfs)/[^/]+(?=/)"
)
_WITHIN_A_PREFIX = re.compile(rf"/{_PARTS_OF_A_PREFIX}(?=/)")
_MARKS_OF_A_PREFIX = (
    *("conda-meta", "pyvenv.cfg", ".spack", "easybuild"),
    *(f"{lib}/{folder}" for lib in ("lib", "lib64") for folder in ("pkgconfig", "cmake")),
)
_MARKS_OF_A_PROJECT = tuple(
    name + suffix
    for name in ("LICENSE", "LICENCE", "License", "COPYING", "COPYRIGHT", "Copyright")
    for suffix in ("", ".md", ".txt", ".rst")
)
_LIBRARY = re.compile(r"\.so(\.|$)")


class Package(NamedTuple):
    root: str = ""
    installed: bool = False


def _holds(folder: str, names: Iterable[str]) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def _is_prefix(folder: str, user: int) -> bool:
    """Software that a site provides as modules has no mark but its owner."""
    marked = _holds(folder, _MARKS_OF_A_PREFIX) or os.stat(folder).st_uid != user
    return marked and not _holds(folder, ["CMakeCache.txt"])


def _on_disk(folder: str, user: int) -> str:
    """ "installed ROOT", "project ROOT" or ""."""
    for part in _WITHIN_A_PREFIX.finditer(folder + "/"):
        if (root := folder[: part.start()]) and _is_prefix(root, user):
            return f"installed {root}"
    while folder.strip("/"):
        if _holds(folder, _MARKS_OF_A_PROJECT):
            return f"project {folder}"
        folder = os.path.dirname(folder)
    return ""


class Ownership:
    def __init__(self, stacks: Iterable[Sequence[Frame]], saved: dict[str, str], user: int) -> None:
        """`stacks` are those that may reach the program's start. `saved` keeps what the disk showed."""
        self._saved, self._user = saved, user
        self._package, self._rank = cache(self._find_package), cache(self._find_rank)
        starts = set()
        for stack in stacks:
            last = stack[-1]
            if last.module and not _LIBRARY.search(os.path.basename(last.module)):
                starts |= {last.module, last.file if last.function == "main" else ""}
            elif not last.module and last.function == "<module>":
                # A script in a prefix's bin only starts the package that it came with.
                script = self._package(last.file)
                is_launcher = script.installed and last.file.startswith(f"{script.root}/bin/")
                starts.add(stack[-2].file if is_launcher and len(stack) > 1 else last.file)
            elif not last.module and last.function == "top-level scope":
                starts.add(last.file)
        self._homes = {self._package(path) for path in starts if path}
        # A test runner or a packaged application runs the user's code from wherever that is.
        self._any_project = all(home.installed for home in self._homes)

    def _find_package(self, path: str) -> Package:
        path = os.path.normpath(path)
        if known := _INSTALLED.match(path):
            return Package("/usr" if known[0].startswith("/lib") else known[0], True)
        folder = os.path.dirname(path)
        if folder not in self._saved and os.path.isabs(folder) and os.path.isdir(folder):
            self._saved[folder] = _on_disk(folder, self._user)
        kind, _, root = self._saved.get(folder, "").partition(" ")
        return Package(root, kind == "installed")

    def _find_rank(self, frame: Frame) -> tuple[bool, bool, bool] | None:
        """Lower is better. None for code that is not the user's."""
        paths = [path for path in (frame.module, frame.file) if path]
        if not paths or any(_GENERATED.search(path) or _OF_JULIA.search(path) for path in paths):
            return None
        packages = [self._package(path) for path in paths]
        # Julia keeps others' packages in its depot, so one that lies elsewhere is being developed.
        any_project = self._any_project or frame.file.endswith(".jl")
        for package in packages:
            if package.root and package not in self._homes and (package.installed or not any_project):
                return None
        if frame.module and frame.file and packages[1].installed and "/include/" in frame.file:
            return None
        # Code that a library compiled from a string has a name like <string>; so has that of `python -c`.
        unfiled = frame.file.startswith("<")
        return packages[0].installed or unfiled, not frame.line, not frame.function

    def user_frame(self, stack: Sequence[Frame]) -> int:
        ranked = [(rank, position) for position, rank in enumerate(map(self._rank, stack)) if rank]
        return min(ranked)[1] if ranked else NONE
