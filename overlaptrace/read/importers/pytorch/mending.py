"""What Kineto writes that is not JSON. It prints its values as they are, with no escapes."""

import json
import re

# A Python frame's name may hold quotes, and a Windows path backslashes.
_NAME = re.compile(r'("ph": "X", "cat": "\w+",\s+"name": ")(.{0,4000}?)(?=", "pid": )', re.DOTALL)
_STRING = re.compile(r'(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*')
# It leaves alone the end of the text, where an escape may go on.
_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(?=.{5})', re.DOTALL)
# A rate over no time, and an argument that the operator lacked.
_NO_VALUE = re.compile(r'(?<="): (?:-?(?:inf|nan)|N/A)?(?=\s*[,}])')
_LAST_COMMA = re.compile(r",(?=\s*})")


def _escaped(name: re.Match[str]) -> str:
    return name[0] if _STRING.fullmatch(name[2]) else name[1] + json.dumps(name[2])[1:-1]


def mended(text: str) -> str:
    """Of any part of a file. To mend it again changes nothing."""
    text = _BACKSLASH.sub(lambda found: found[1] or "/", _NAME.sub(_escaped, text))
    return _LAST_COMMA.sub("", _NO_VALUE.sub(": null", text))
