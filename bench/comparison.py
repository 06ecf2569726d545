"""Sets Ferrule's time beside that of its fastest peer, from the run or on record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import peers
from results import Results
from workloads import WORKLOADS


@dataclass(frozen=True)
class Times:
    """In microseconds."""

    ferrule: float
    torch: float | None
    inductor: float | None
    recorded: float | None  # only if no peer in the run was as fast

    @property
    def fastest_peer(self) -> float | None:
        return min(filter(None, (self.torch, self.inductor, self.recorded)), default=None)

    @property
    def lead(self) -> float | None:
        return self.fastest_peer / self.ferrule if self.fastest_peer else None


def times_of(results: Results, name: str) -> Times:
    torch = results.torch[name].steady_us if name in results.torch else None
    inductor = results.inductor_us.get(name)
    # A build for another target has the same peers as the default one.
    recorded = peers.RECORDED_US.get(name.removeprefix(f"{WORKLOADS[name].target}/"))
    if results.card != peers.CARD or any(us and recorded and us <= recorded for us in (torch, inductor)):
        recorded = None
    return Times(results.ferrule[name].steady_us, torch, inductor, recorded)


def mean_of(group: Sequence[Times]) -> Times:
    """Geometric means. If any workload's fastest peer is a recorded one, so is the group's."""
    has_record = any(each.recorded for each in group)
    return Times(
        geometric_mean(each.ferrule for each in group),
        _mean_if_whole(each.torch for each in group),
        _mean_if_whole(each.inductor for each in group),
        _mean_if_whole(each.fastest_peer for each in group) if has_record else None,
    )


def floor_of(results: Results, pattern: str) -> float | None:
    return peers.FLOOR_US.get(pattern) if results.card == peers.CARD else None


def _mean_if_whole(times: Iterable[float | None]) -> float | None:
    listed = list(times)
    return geometric_mean(filter(None, listed)) if all(listed) else None
