"""Quantities as people type and read them."""

import re

from overlaptrace.errors import OverlaptraceError

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
_BYTES = {"": 1, "b": 1}
for _power, _prefix in enumerate("kmgt", start=1):
    _BYTES |= {_prefix: 1024**_power, f"{_prefix}ib": 1024**_power, f"{_prefix}b": 1000**_power}

_QUANTITY = re.compile(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(\S*)\s*")
_RATE = re.compile(
    r"(?P<number>[\d.]+(e[-+]?\d+)?)\s*(?P<prefix>[kmgt]?)(?P<binary>i?)(?P<unit>bits?|bytes?|b)(ps|/s|/sec)?",
    re.IGNORECASE,
)


def parse_quantity(text: str, units: dict[str, float] | dict[str, int], example: str) -> float:
    """A non-negative number times its unit. `units` has lower-case keys."""
    found = _QUANTITY.fullmatch(text.lower())
    if not found or found[2] not in units or float(found[1]) > 1e30:
        raise OverlaptraceError(f"cannot read {text!r}: expected {example}")
    return float(found[1]) * units[found[2]]


def parse_seconds(text: str) -> float:
    return parse_quantity(text, _SECONDS, "a time with its unit, such as 100us, 2.5ms or 3s")


def parse_bytes(text: str) -> int:
    """K, M, G and KiB, MiB, GiB are powers of 1024; kB, MB, GB are powers of 1000."""
    return round(parse_quantity(text, _BYTES, "a size such as 4096, 64KiB or 1GB"))


def parse_bandwidth(text: str) -> float:
    """Bits a second. As in tc and in data sheets, `Gb` and `gbit` are bits, and `GB` is bytes."""
    example = "a rate such as 500mbit, 100Gbit/s or 12.5GB/s"
    found = _RATE.fullmatch(text.strip())
    if not found:
        raise OverlaptraceError(f"cannot read {text!r}: expected {example}")
    prefix, binary, unit = found["prefix"].lower(), found["binary"], found["unit"]
    scale = (1024 if binary else 1000) ** (" kmgt".index(prefix or " "))
    in_bytes = unit == "B" or unit.lower().startswith("byte")
    return parse_quantity(found["number"], {"": 1}, example) * scale * (8 if in_bytes else 1)


def format_bandwidth(bits_per_second: float) -> str:
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if bits_per_second >= size * 0.9995:
            return f"{bits_per_second / size:.3g} {prefix}bit/s"
    return f"{bits_per_second:.3g} bit/s"


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if abs(seconds) >= size * 0.9995:
            value = seconds / size
            return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"
    return "0 s"


def format_bytes(count: float) -> str:
    for unit, size in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            value = count / size
            return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
    return f"{count:.0f} B"


def format_ranks(ranks: list[int], most: int = 4) -> str:
    """'rank 3', or 'ranks 0-3, 8', with at most `most` runs spelled out."""
    runs: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if runs and rank == runs[-1][1] + 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:most])
    if rest := sum(last - first + 1 for first, last in runs[most:]):
        text += f" and {rest} more"
    return f"rank {text}" if len(set(ranks)) == 1 else f"ranks {text}"


def printable(text: str) -> str:
    """Text from a traced program, with control characters escaped so that a terminal shows them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def parse_timeout(text: str, least_seconds: float) -> float:
    """Timers overflow on far longer ones than a week."""
    if not least_seconds <= (seconds := parse_seconds(text)) <= 7 * 24 * 3600:
        raise OverlaptraceError(
            f"cannot use {text} as a timeout: give from {format_seconds(least_seconds)} to a week"
        )
    return seconds
