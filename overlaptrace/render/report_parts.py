"""What the parts of the terminal report share. All text goes out as text, never as markup."""

from rich.text import Text

from overlaptrace.units import printable


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)
