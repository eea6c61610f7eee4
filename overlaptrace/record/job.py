"""Runs a command under the recorder, around its launcher or inside it."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import IO, NamedTuple, NoReturn

from overlaptrace.errors import LaunchError
from overlaptrace.record import folder as trace_folder
from overlaptrace.record.launch_line import find_launcher
from overlaptrace.record.launchers import RankContext, forwarding
from overlaptrace.record.settings import Settings, variables

FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
TYPED = (signal.SIGINT, signal.SIGQUIT)
SENT_BY_KERNEL = 0x80  # Linux's SI_KERNEL
# Another thread may take the SIGCHLD.
RELAY_POLL_SECONDS = 0.1


class Ending(NamedTuple):
    code: int  # as a shell would give it
    kept_older_trace: bool  # since the job never started MPI


def require_program(program: str) -> None:
    if shutil.which(program):
        return
    what = "program" if find_launcher([program]) is None else "launcher"
    if Path(program).is_file():
        hint = "is not executable" if os.sep in program else f"is not on PATH; try ./{program}"
        raise LaunchError(f"the {what} {program} {hint}")
    raise LaunchError(f"cannot find the {what} {program}" + ("" if os.sep in program else " on PATH"))


def default_folder(context: RankContext | None) -> Path:
    if context:
        return Path(f"overlaptrace-{context.world & 0xFFFFFFFF:08x}")
    stamp = time.strftime("overlaptrace-%Y%m%d-%H%M%S")
    return Path(stamp if not Path(stamp).exists() else f"{stamp}-{os.getpid()}")


def _terminal_reaches_job() -> bool:
    """A terminal sends Ctrl-C to its whole foreground group. A second one makes launchers kill harder."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _relay(job: subprocess.Popen[bytes], numbers: Iterable[int]) -> None:
    """Until the job ends. Unlike a handler, this learns whether a signal came from the terminal."""
    awaited = {*numbers, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        while job.poll() is None:
            received = signal.sigtimedwait(awaited, RELAY_POLL_SECONDS)
            if received is None or received.si_signo == signal.SIGCHLD:
                continue
            if received.si_signo not in TYPED or received.si_code != SENT_BY_KERNEL:
                job.send_signal(received.si_signo)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _wait_forwarding_signals(
    words: list[str], environment: Mapping[str, str], output: IO[bytes] | None
) -> int:
    job: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _: FrameType | None) -> None:
        if job is None:
            early.append(number)
        elif number not in TYPED or not _terminal_reaches_job():
            job.send_signal(number)

    # An ignored signal, as under nohup, stays ignored for the job.
    numbers = [number for number in FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, forward) for number in numbers if on_main_thread}
    try:
        job = subprocess.Popen(words, env=environment, close_fds=False, stdout=output, stderr=output)
        for number in early:
            job.send_signal(number)
        _relay(job, previous)
        code = job.wait()
    except OSError as error:
        raise LaunchError(f"cannot start {words[0]}: {error.strerror}") from error
    finally:
        for number, handler in previous.items():
            # None stands for a handler that a preloaded library installed.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    return code if code >= 0 else 128 - code


def run_around(
    command: Sequence[str],
    folder: Path,
    settings: Settings,
    force: bool = False,
    more_variables: Mapping[str, str] | None = None,
    output: IO[bytes] | None = None,
) -> Ending:
    """Runs a launcher, or a program that needs none."""
    require_program(command[0])
    run = int.from_bytes(os.urandom(8))
    values = {**(more_variables or {}), **variables(settings, folder, run)}
    words, environment = forwarding(command, values | trace_folder.prepare(folder, run, force))
    try:
        code = _wait_forwarding_signals(words, environment, output)
    finally:
        replaced = trace_folder.conclude(folder, run)
    return Ending(code, not replaced)


def become_rank(
    command: Sequence[str], folder: Path, settings: Settings, force: bool, context: RankContext
) -> NoReturn:
    """Replaces this process with the program, so that the launcher deals with it directly."""
    require_program(command[0])
    values = variables(settings, folder, context.world)
    values |= trace_folder.prepare(folder, context.world, force, context.rank)
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), os.environ | values)
    except OSError as error:
        raise LaunchError(f"cannot start {command[0]}: {error.strerror}") from error
