"""The terminal report's findings. What several of them share is said once."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.findings import early_sync, file_io, host_staging, shared_core
from overlaptrace.analysis.overlap import OTHER_CALLS
from overlaptrace.analysis.results import Finding, Summary
from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.predict import Gain, Outlook
from overlaptrace.render.outlook import gain_text, needs_spare_core, short_gain
from overlaptrace.render.report_parts import text
from overlaptrace.render.stacks import place_text, stack_text
from overlaptrace.render.verdict import percent, run_and_exposed, steps_stand_apart
from overlaptrace.units import counted, format_ranks, format_seconds, printable

# How many of each thing fit on one screen.
GROUPS, FINDINGS_IN_GROUP, COSTLIEST_LINES = 3, 3, 3
# Exposed time under no finding is pointed out from this share of the run.
NOTABLE_SHARE = 0.03


def cost_text(summary: Summary, finding: Finding, gain: Gain | None) -> str:
    """What it costs and on which ranks, what a fix gains, and how that is known."""
    whose = f"{'summed over' if len(finding.ranks) > 1 else 'on'} {format_ranks(list(finding.ranks))}"
    share = percent(finding.seconds / summary.run_seconds)
    phase = finding.phase if steps_stand_apart(summary) else None
    of_steps = (
        percent(finding.steps_seconds / run_and_exposed(summary, phase)[0]) if phase == "steps" else share
    )
    shares = share if of_steps == share else f"{share}; {of_steps} of the time steps"
    parts = [f"{format_seconds(finding.seconds)} {whose} ({shares})"]
    if phase in ("set-up", "output"):
        parts.append(f"in {phase}")
    if gain:
        parts.append(f"a fix gains {short_gain(gain)}" + " of the run" * (shares != share))
    return ", ".join([*parts, finding.basis])


def _title(summary: Summary, finding: Finding, gain: Gain | None) -> Text:
    details = f" at {place_text(finding)}: {cost_text(summary, finding, gain)}"
    return Text.assemble((finding.kind, "bold yellow"), printable(details))


def relation_text(member: Finding) -> str:
    """To the finding that leads its group."""
    return "follows from it" if member.follows else "same messages"


def _explained(
    finding: Finding, number: int, said: dict[str, int], with_remedy: bool, with_example: bool
) -> Iterator[Text]:
    """`said` has the number of the group that first said each sentence."""
    yield text(finding.evidence if finding.summary in said else f"{finding.summary} {finding.evidence}")
    said.setdefault(finding.summary, number)
    if with_remedy and said.get(finding.remedy) != number:
        remedy = f"As for {said[finding.remedy]}." if finding.remedy in said else finding.remedy
        yield Text.assemble(("Fix: ", "green"), printable(remedy))
        if with_example and finding.example and finding.remedy not in said:
            yield from (text(f"     {line}", "cyan") for line in finding.example.splitlines())
        said.setdefault(finding.remedy, number)


def _unexplained(summary: Summary, leads: list[Finding]) -> Iterator[str]:
    exposed = summary.overlap.exposed_seconds
    unexplained = exposed - sum(lead.group_seconds for lead in leads)
    for kind, name in ((file_io.RULE.kind, "file_io"), (shared_core.RULE.kind, "off_cpu")):
        unexplained += min(
            sum(own.seconds for own in summary.findings if own.kind == kind), summary.seconds()[name]
        )
    if unexplained < max(NOTABLE_SHARE * summary.run_seconds, exposed / 2):
        return
    lines = summary.breakdowns["caller"]
    lines = lines[lines["exposed_seconds"] >= SMALLEST_FINDING * exposed][:COSTLIEST_LINES]
    worst = ", ".join(f"{format_seconds(row.exposed_seconds)} in {row.name}" for row in lines.itertuples())
    worst = worst.replace(OTHER_CALLS, "calls that move no data")
    yield (
        f"{format_seconds(unexplained)}, summed over ranks, is under no finding."
        + f" The lines with most exposed time, under a finding or not: {worst}." * bool(worst)
    )


def _unlike(lead: Finding, others: list[Finding]) -> list[Finding]:
    """Without those that would read as an earlier one does: a library makes several calls for one line."""
    firsts: dict[tuple[str, str], Finding] = {}
    for finding in (lead, *others):
        firsts.setdefault((finding.kind, place_text(finding)), finding)
    return list(firsts.values())[1:]


def finding_lines(summary: Summary, outlook: Outlook, everything: bool) -> Iterator[RenderableType]:
    gains = {finding: outlook.gain(number) for number, finding in enumerate(summary.findings)}
    groups = summary.groups
    left_out = 0 if everything else sum(map(len, groups[GROUPS:]))
    said: dict[str, int] = {}
    for number, (lead, *members) in enumerate(groups if everything else groups[:GROUPS], start=1):
        unlike = members if everything else _unlike(lead, members)
        others = unlike[: None if everything else FINDINGS_IN_GROUP - 1]
        left_out += len(unlike) - len(others)
        title = Text.assemble(f"{number}. ", _title(summary, lead, gains[lead]))
        if members and abs(lead.group_seconds - lead.seconds) > 0.05 * lead.seconds:
            share = percent(lead.group_seconds / summary.run_seconds)
            rest = "those below" if others else "the line's other MPI calls"
            title.append(f"; {format_seconds(lead.group_seconds)} ({share}) with {rest}")
        yield title
        lines = list(_explained(lead, number, said, with_remedy=True, with_example=everything or number == 1))
        if (gain := gains[lead]) and (everything or needs_spare_core(gain)):
            lines.append(Text.assemble(("Gain: ", "green"), gain_text(gain)))
        if everything and (stack := stack_text(lead.stack)):
            lines.append(Text.assemble(("Stack: ", "dim"), printable(stack)))
        for other in others:
            relation = f"{relation_text(other)}: "
            lines.append(Text.assemble((relation, "dim"), _title(summary, other, gains[other])))
            # A GPU finding has a cause and a remedy of its own, whichever finding leads its group.
            if everything or other.kind in (host_staging.RULE.kind, early_sync.RULE.kind):
                lines += _explained(
                    other, number, said, other.remedy not in said and not other.follows, everything
                )
        yield from (Padding(line, (0, 0, 0, 3), expand=False) for line in lines)
    if left_out:
        yield text(
            f"{counted(left_out, 'smaller finding')} not shown; see `overlaptrace report --all`.", "dim"
        )
    yield from map(text, closing_texts(summary))


def closing_texts(summary: Summary) -> Iterator[str]:
    """What the findings leave unsaid."""
    leads = [lead for lead, *_ in summary.groups]
    everything_seen = summary.trace.complete and not lacks_gpu_data(summary.trace)
    if not leads and everything_seen and summary.overlap.apparent is not None:
        yield "No finding costs 1% of the run or more."
    yield from _unexplained(summary, leads)
