"""overlaptrace check"""

from __future__ import annotations

import dataclasses
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from overlaptrace.cli._reading import working
from overlaptrace.cli._selection import selection_options
from overlaptrace.outputs import write_bytes

if TYPE_CHECKING:
    from overlaptrace.trace.selection import Selection

_OUTPUT = click.Path(path_type=Path, dir_okay=False)


def _once(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    """Click would keep the last value, and a gate must not drop a rule in silence."""
    if len(values) > 1:
        raise click.BadParameter("it is given twice; for several rules of one kind, use --rules FILE")
    return values[0] if values else None


def _rule_option(*names: str, metavar: str, help: str) -> Any:
    return click.option(*names, metavar=metavar, help=help, multiple=True, callback=_once)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, content)


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
@_rule_option("--min-hidden", metavar="SHARE", help="Of the communication time: 0.8 or 80%.")
@_rule_option("--max-exposed", metavar="SHARE", help="Of the run: 0.1 or 10%.")
@click.option("--forbid", metavar="KIND", multiple=True, help="A finding, such as blocking-test, or `all`.")
@_rule_option("--file", metavar="NAME", help="Apply those three only to calls in this source file,")
@_rule_option("--size", metavar="SIZE", help="to messages of this size, such as 1MiB,")
@_rule_option("--min-size", metavar="SIZE", help="or of at least")
@_rule_option("--max-size", metavar="SIZE", help="or at most this size.")
@_rule_option("--baseline", metavar="PATH", help="A baseline file or a trace folder to compare with.")
@_rule_option(
    "--tolerance", metavar="SHARE", help="Growth allowed, of the baseline's run, or `off`.  [default: 5%]"
)
@click.option("--rules", "files", metavar="FILE", type=Path, multiple=True, help="A TOML file of rules.")
@click.option("--junit", metavar="FILE", type=_OUTPUT, help="Also write JUnit XML.")
@click.option("--markdown", metavar="FILE", type=_OUTPUT, help="Also write Markdown, for a pull request.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@selection_options()
def command(
    folder: Path,
    selection: Selection,
    files: tuple[Path, ...],
    junit: Path | None,
    markdown: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Fail when a trace breaks a rule, or has regressed from a baseline.

    With no rule given, the rules are those under [tool.overlaptrace] in pyproject.toml.

    Beside --min-hidden, --max-exposed or --forbid, --region keeps those to the operations that are posted
    or completed in the region. Otherwise it selects the region's time, as in the other commands.

    Exits 0 if all passed, 1 if one failed, 2 for bad usage or input, and 3 if inconclusive.
    """
    with working() as workers:
        from overlaptrace.check import text
        from overlaptrace.check.judge import judge
        from overlaptrace.check.junit import junit as as_junit
        from overlaptrace.check.markdown import markdown as as_markdown
        from overlaptrace.check.results import EXIT_CODES
        from overlaptrace.check.rules import parse_rules, project_rules, read_rules
        from overlaptrace.check.timeline import with_timeline
        from overlaptrace.diff.reading import Reading

        if any(flags[limit] not in (None, ()) for limit in ("min_hidden", "max_exposed", "forbid")):
            flags["region"], selection = selection.region, dataclasses.replace(selection, region=None)
        rules = parse_rules({key: value for key, value in flags.items() if value not in (None, ())})
        rules += [rule for file in files for rule in read_rules(file)]
        rules = rules or project_rules(Path())
        reading = Reading(folder, selection, workers)
        check = with_timeline(judge(reading, rules), reading)
    click.echo(json.dumps(text.as_json(check), indent=1) if as_json else text.text(check))
    if junit:
        _write(junit, as_junit(check))
    if markdown:
        _write(markdown, as_markdown(check).encode())
    sys.exit(EXIT_CODES[check.status])
