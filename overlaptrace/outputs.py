"""Writes files so that none is ever half there, and none of the user's is replaced unasked."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_HEAD_BYTES = 1024


@contextlib.contextmanager
def whole_file(path: str | Path) -> Iterator[BinaryIO]:
    """It takes its name only once the block has ended well. A device or pipe is written as it is."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", os.fspath(path))
    if is_descriptor or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "ab") as stream:
            yield stream
        return
    final = Path(os.path.realpath(path))
    # Writers on two hosts may share a process number, hence the random name.
    draft = final.with_name(f".overlaptrace-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(final, draft)
            yield file
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_bytes(path: str | Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_text(path: str | Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


@dataclass(frozen=True)
class OwnFile:
    """A file whose name overlaptrace chooses, in a folder that may hold the user's too."""

    name: str
    mark: bytes  # a pattern that the start of each such file has

    def is_own(self, path: Path) -> bool:
        try:
            with path.open("rb") as file:
                return re.search(self.mark, file.read(_HEAD_BYTES)) is not None
        except OSError:
            return False

    def path_in(self, folder: Path) -> Path:
        """Where it is or would be. Another file of that name pushes it aside, to overlaptrace-NAME."""
        names = (f"{'overlaptrace-' * times}{self.name}" for times in itertools.count())
        paths = [folder / next(names), folder / next(names)]
        while os.path.lexists(paths[-1]):
            paths.append(folder / next(names))
        free = next(path for path in paths if not os.path.lexists(path))
        return next(filter(self.is_own, paths), free)
