"""The shell of every HTML page: one file that opens offline, made from the files in viewers/."""

import base64
import html
import json
import posixpath
import re
import zlib
from collections.abc import Iterable, Sequence

from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from overlaptrace.resources import viewers_folder
from overlaptrace.units import printable

# A page never touches the network, whatever a trace holds.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data:; style-src 'unsafe-inline'; "
    "img-src data: blob:"
)
_SHARED_STYLES = ("styles/colours.css", "shell/base.css")
_RELATIVE_IMPORT = re.compile(r'(?<=from ")\.\.?/[^"]+(?=")')


def document(title: str, body: Iterable[str], *, styles: Iterable[str], script: str) -> str:
    """`title` is text, and `body` markup. The style sheets and the module to run are paths in viewers/."""
    sheets = "\n".join(map(source, dict.fromkeys((*_SHARED_STYLES, *styles))))
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{text(title)}</title>",
        '<link rel="icon" href="data:,">',
        f"<style>\n{sheets}</style>",
        f"<script>\n{source('shell/theme.js')}</script>",
        f'<script type="importmap">{json.dumps({"imports": _modules(script)})}</script>',
        "</head>\n<body>",
        *body,
        f'<script type="module">import "viewers/{script}";</script>',
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)


def text(words: str) -> str:
    """As the content of an element, or the value of an attribute."""
    return html.escape(printable(words))


def source(path: str) -> str:
    return (viewers_folder() / path).read_text("utf-8")


def blob(name: str, stream: bytes) -> str:
    """A zlib stream, for viewers/data/blobs.js to read."""
    # Browsers parse plain text faster than the inside of a script element.
    return f'<div hidden id="data-{name}">{_base64(stream)}</div>'


def figure_blobs(figures: Sequence[Figure]) -> list[str]:
    """The figures and plotly.js, for viewers/shell/plots.js to draw."""
    if not figures:
        return []
    texts = {"figures": f"[{','.join(figure.to_json() for figure in figures)}]", "plotly": get_plotlyjs()}
    return [blob(name, zlib.compress(content.encode())) for name, content in texts.items()]


def _modules(script: str) -> dict[str, str]:
    """It and all that it imports, as data URLs. Those have no folder, so imports become names in the map."""
    modules, wanted = {}, [script]
    for path in wanted:
        code = source(path)
        for relative in _RELATIVE_IMPORT.findall(code):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))
            code = code.replace(f'from "{relative}"', f'from "viewers/{imported}"')
            if imported not in wanted:
                wanted.append(imported)
        code += f"//# sourceURL=viewers/{path}\n"
        modules[f"viewers/{path}"] = f"data:text/javascript;base64,{_base64(code.encode())}"
    return modules


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
