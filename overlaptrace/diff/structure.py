"""New findings that come with a change in what the program or its MPI does.

A finding alone proves little: on a busy machine the same seconds come and go under several names, as races
between ranks fall one way or the other. These changes do not happen by chance.
"""

from dataclasses import dataclass

from overlaptrace.diff.profile import Cost, Habits, Profile, Site, setup_differences
from overlaptrace.units import format_seconds

# The work beside an operation is gone when it has shrunk by this factor, from at least this much.
WINDOW_SHRINKAGE, SMALLEST_WINDOW_SECONDS = 10, 100e-6
USUALLY, HARDLY_EVER = 0.75, 0.1
# New code that costs less than this share of the run is not called a regression.
SMALLEST_SHARE_OF_NEW_CODE = 0.05
# From this share of the run without a CPU, the fragments of a message can pile up for a single Test.
HEAVY_STARVATION = 0.1
_UNPROGRESSED = ("deferred-start", "stalled-transfer", "busy-peer")
# A busy machine can make these of any line.
_OF_THE_MACHINE = ("late-", "shared-core")
# The program's own order of calls decides these, whatever the timing.
_BY_DESIGN = ("host-staging", "early-sync")


@dataclass(frozen=True)
class Change:
    finding: Cost
    reason: str
    certain: bool = True

    @property
    def sentence(self) -> str:
        return f"New {self.finding.name}: {self.reason}."


def _change_of_habit(cost: Cost, by_test: bool, line: str, old: Habits, new: Habits) -> str | None:
    # Between hosts, a message that waited whole in a socket buffer lands in one Test too.
    if cost.kind == "blocking-test" and old.test_blocks is False and new.test_blocks and not new.inter_node:
        return f"one Test now carries a whole message posted at {line}, where each used to return quickly"
    # A Test that completes sooner shortens the window too, and that is no fault of the program.
    shrunk = old.window_seconds >= max(WINDOW_SHRINKAGE * new.window_seconds, SMALLEST_WINDOW_SECONDS)
    if (
        cost.kind == "no-overlap-window"
        and shrunk
        and (not by_test or new.window_seconds < SMALLEST_WINDOW_SECONDS / 5)
    ):
        return (
            f"the compute between the post at {line} and its completion fell from "
            f"{format_seconds(old.window_seconds)} to {format_seconds(new.window_seconds)}"
        )
    if cost.kind in _UNPROGRESSED and old.polled >= USUALLY and new.polled <= HARDLY_EVER:
        return f"requests posted at {line} are no longer tested during the compute"
    return None


def structural_changes(before: Profile, after: Profile, matched: dict[str, str]) -> list[Change]:
    """The costliest first. `matched` is from match_sites."""
    old_sites: dict[str, Site] = {matched[site.label]: site for site in before.sites if site.label in matched}
    new_sites = {site.label: site for site in after.sites}
    known = {(cost.kind, matched.get(line)) for cost in before.findings for line in cost.posted_at}
    # A finding whose line cannot be traced may be any new one of its kind.
    moved = {cost.kind for cost in before.findings if not any(line in matched for line in cost.posted_at)}
    run = after.totals["run"].mean
    disturbed = after.starved_seconds - before.starved_seconds > HEAVY_STARVATION * run

    changes = []
    for cost in sorted(after.findings, key=lambda cost: -cost.seconds.mean):
        by_test = cost.site in new_sites and "Test" in new_sites[cost.site].calls
        lines = [line for line in cost.posted_at if (cost.kind, line) not in known and line in new_sites]
        reasons = [
            _change_of_habit(cost, by_test, line, old, new)
            for line in lines
            if line in old_sites and (old := old_sites[line].habits) and (new := new_sites[line].habits)
        ]
        is_costly = cost.seconds.mean >= SMALLEST_SHARE_OF_NEW_CODE * run
        if cost.kind not in moved and is_costly and not cost.kind.startswith(_OF_THE_MACHINE):
            reasons += [
                f"{new_sites[line].calls} at {line} is new" for line in lines if line not in old_sites
            ]
        if cost.kind in _BY_DESIGN and is_costly and all(old.kind != cost.kind for old in before.findings):
            reasons.append("the program did not do this before")
        if reason := next(filter(None, reasons), None):
            by_chance = (
                cost.kind == "blocking-test"
                and disturbed
                and not setup_differences(before.setup, after.setup)
            )
            changes.append(Change(cost, reason, not by_chance))
    return changes
