"""The parts of a page of text, tables and charts, as markup for viewers/shell/report.css."""

import re
from collections.abc import Iterable, Mapping, Sequence

from plotly.graph_objects import Figure

from overlaptrace.render.page import document, figure_blobs, text

STYLES = "shell/report.css"
# A cell of more characters than this may wrap.
_SHORT = 24
# A number with its units, a range of them, or the lack of one.
_FIGURE = re.compile(r"[-?]?|[-+]?\d[\d.,%-]*( .*)?")
_TIME = re.compile(r"[-+]?\d[\d.,]* [nµm]?s\b")

Rows = Sequence[Sequence[str]]


def report_page(
    command: str, headlines: Sequence[str], parts: Iterable[str], figures: Sequence[Figure]
) -> str:
    body = ["<article>", heading(command, headlines), *parts, "</article>", *figure_blobs(figures)]
    return document(title(command, headlines[0]), body, styles=[STYLES], script="shell/report.js")


def title(command: str, headline: str) -> str:
    return f"overlaptrace {command}: {headline}"


def heading(command: str, headlines: Sequence[str]) -> str:
    lines = "<br>".join(_TIME.sub(r'<span class="time">\g<0></span>', text(line)) for line in headlines)
    return f'<hgroup><p class="source"><b>overlaptrace</b> {command}</p><h1>{lines}</h1></hgroup>'


def card(name: str, *parts: str) -> str:
    return f'<section class="card">{f"<h2>{text(name)}</h2>" * bool(name)}{"".join(parts)}</section>'


def beside(wide: str, narrow: str) -> str:
    """One under the other in a small window."""
    return f'<div class="beside">{wide}{narrow}</div>'


def plot(figure: Figure) -> str:
    """Its place. Give `report_page` the figures in the order of their places."""
    return f'<div class="plot" style="height: {figure.layout.height}px"></div>'


def caption(line: str) -> str:
    return f'<p class="caption">{text(line)}</p>' * bool(line)


def notice(lines: Sequence[str]) -> str:
    return f'<div class="notice">{"".join(f"<p>{text(line)}</p>" for line in lines)}</div>' * bool(lines)


def bullets(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{text(line)}</li>' for line in lines)}</ul>"


def table(*groups: Rows, verdicts: Mapping[str, str] | None = None) -> str:
    """The groups share their columns, and each starts with its header, which may be blank.

    `verdicts` gives the class of the cells that hold these words.
    """
    columns = zip(*(row for _, *rows in groups for row in rows), strict=True)
    is_figure = [n > 0 and all(map(_FIGURE.fullmatch, cells)) for n, cells in enumerate(columns)]

    def row(tag: str, cells: Sequence[str]) -> str:
        marked = []
        for number, cell in enumerate(cells):
            kinds = ["figure" if is_figure[number] else "long" * (len(cell) > _SHORT)]
            kinds += [(verdicts or {}).get(cell, "")] * (number > 0)
            marked.append(f'<{tag} class="{" ".join(kinds).strip()}">{text(cell)}</{tag}>')
        return f"<tr>{''.join(marked)}</tr>\n"

    bodies = (
        f"<tbody>{row('th', header) * any(header)}{''.join(row('td', cells) for cells in rows)}</tbody>"
        for header, *rows in groups
    )
    return f'<div class="table"><table>{"".join(bodies)}</table></div>'
