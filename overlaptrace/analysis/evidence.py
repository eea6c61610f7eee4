"""Everything that the metrics and findings are drawn from, each stage built on those before it."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.analysis.activity import Activity, activity
from overlaptrace.analysis.copies import Copies, link_copies
from overlaptrace.analysis.device_sightings import with_device_copies
from overlaptrace.analysis.exposure import Exposure, exposure
from overlaptrace.analysis.intervals import Claims
from overlaptrace.analysis.library import Library, library
from overlaptrace.analysis.lifetimes import LARGE_BYTES, Lifetimes, lifetimes
from overlaptrace.analysis.loops import Steps, find_steps
from overlaptrace.analysis.movement import Movement, movement
from overlaptrace.analysis.peers import peers
from overlaptrace.analysis.phases import Phases, phases
from overlaptrace.analysis.places import Places, places
from overlaptrace.analysis.sightings import Sightings, sightings
from overlaptrace.analysis.stalls import peer_stalled_ns
from overlaptrace.analysis.starved_peers import starved_until
from overlaptrace.arrays import starts_run
from overlaptrace.team import ALONE, Team
from overlaptrace.team.routes import Numbering
from overlaptrace.team.statistics import total, totals
from overlaptrace.trace import NONE, ROLES, SCHEMA, Trace, table

BASES = ("observed", "calibrated", "inferred")
OBSERVED, CALIBRATED, INFERRED = map(np.int8, range(3))


@dataclass(frozen=True, eq=False)
class Evidence:
    """About one block of ranks, which may be all of them."""

    trace: Trace
    library: Library
    activity: Activity
    life: Lifetimes
    seen: Sightings
    exposure: Exposure
    movement: Movement
    copies: Copies
    basis: np.ndarray  # for each operation, a position in BASES
    steps: Steps
    phases: Phases
    # These are about all blocks.
    numbering: Numbering  # of the operations
    job: Trace  # Summary.trace
    places: Places
    run_ns: float
    steps_ns: float
    has_device_work: bool

    @property
    def team(self) -> Team:
        return self.numbering.team

    @cached_property
    def _columns(self) -> dict[tuple[str, str], np.ndarray]:
        return {}

    def column(self, name: str, of: str = "operations") -> np.ndarray:
        """A categorical one comes as its codes."""
        if (of, name) not in self._columns:  # pandas takes longer to hand one over than most uses of it take
            values = getattr(self.trace, of)[name].array
            self._columns[of, name] = (
                values.codes if isinstance(values, pd.Categorical) else np.asarray(values)
            )
        return self._columns[of, name]

    @property
    def labels(self) -> np.ndarray:
        """The line of each place's MPI call."""
        return self.places.labels

    def site_row(self, call: np.ndarray) -> np.ndarray:
        """The row of Trace.sites of each call, or NONE."""
        site = self.column("site", "calls")[call]
        site[call == NONE] = NONE
        return site

    def site_of(self, call: np.ndarray) -> np.ndarray:
        """The position in `places` of each call."""
        return self.places.of_site.take(self.site_row(call))

    def has_role(self, call: np.ndarray, role: str) -> np.ndarray:
        """False for NONE."""
        return (self.column("role", "calls")[call] == ROLES.index(role)) & (call != NONE)

    @cached_property
    def large_request(self) -> np.ndarray:
        finished = (self.trace.operations["state"] == "complete").to_numpy()
        return self.life.communicates & self.life.nonblocking & finished & (self.life.size >= LARGE_BYTES)


def prevailing_basis(team: Team, basis: np.ndarray, weight: np.ndarray) -> str:
    """The basis of most of the weight."""
    return BASES[int(totals(team, basis, len(BASES), weight)[0].argmax())]


def _outline(team: Team, trace: Trace) -> Trace:
    def with_all_ranks(ranks: list[pd.DataFrame]) -> Trace:
        emptied = {name: table(name) for name in SCHEMA.keys() - {"ranks", "links"}}
        return dataclasses.replace(trace, ranks=pd.concat(ranks, ignore_index=True), **emptied)

    return team.combine(trace.ranks, with_all_ranks)


def _lightened(trace: Trace, exposed: Exposure) -> Exposure:
    """Without its two largest parts, which a Summary needs only as each rank's totals, or for GPUs."""
    nothing, pieces = np.zeros(0, np.int64), exposed.pieces
    if trace.device_work.empty:
        first = np.flatnonzero(starts_run(pieces["rank"].to_numpy()))
        times = ("waiting_ns", "transfer_ns", "overhead_ns", "local_ns")
        sums = {name: np.add.reduceat(pieces[name].to_numpy(), first) for name in times}
        pieces = pd.DataFrame({"rank": pieces["rank"].to_numpy()[first], **sums})
    return dataclasses.replace(
        exposed, pieces=pieces, in_flight=Claims(0, nothing, nothing, nothing, nothing)
    )


def _own_stages(
    team: Team, trace: Trace, doing: Activity, life: Lifetimes, numbering: Numbering, starved: np.ndarray
) -> tuple[Sightings, Exposure, Movement, Copies]:
    """The stages that need no more of other ranks than when they posted, and when they had a core."""
    copies = link_copies(trace, doing, life, numbering)
    seen = with_device_copies(sightings(trace, doing), trace, doing, copies.deliveries)
    exposed = exposure(trace, doing, life, seen.moved_data, starved)
    moved = movement(trace, doing, life, seen, exposed)
    if team.size > 1:
        exposed = _lightened(trace, exposed)
    return team.park((seen, exposed, moved, copies))


def _basis(life: Lifetimes, seen: Sightings, moved: Movement) -> np.ndarray:
    observed = seen.observed | life.of_partner(seen.observed, False)
    calibrated = ~np.isnan(moved.link_ns) & life.inter_node
    return np.where(calibrated, CALIBRATED, np.where(observed, OBSERVED, INFERRED))


def gather(trace: Trace, team: Team = ALONE) -> Evidence:
    job, steps, others = _outline(team, trace), team.park(find_steps(trace, team)), peers(team, trace)
    team.reached(0.35, "Following transfers")
    numbering, doing = others.numbering, team.park(activity(trace, steps, others.delay_ns))
    life = team.park(lifetimes(trace, doing, others))
    del others
    seen, exposed, moved, copies = _own_stages(
        team, trace, doing, life, numbering, starved_until(numbering, trace, doing, life)
    )
    team.reached(0.6, "Following transfers")
    stalled = team.park(peer_stalled_ns(numbering, trace, doing, life, seen, exposed, moved))
    run_ns, device_work = total(team, np.array([doing.run.total]), np.array([len(trace.device_work)]))
    parts = phases(team, trace, doing.axis, steps)
    return Evidence(
        trace=trace,
        library=library(job),
        activity=doing,
        life=life,
        seen=seen,
        exposure=exposed,
        movement=dataclasses.replace(moved, peer_stalled_ns=stalled),
        copies=copies,
        basis=_basis(life, seen, moved),
        steps=steps,
        phases=parts,
        numbering=numbering,
        job=job,
        places=team.once(lambda: places(trace)),
        run_ns=run_ns,
        steps_ns=parts.steps_ns(team, doing.run),
        has_device_work=device_work > 0,
    )
