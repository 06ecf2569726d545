"""Times replays on PyTorch's current stream, for Ferrule and PyTorch alike."""

import statistics
from collections.abc import Callable

import torch

Run = Callable[[], object]

REPLAYS = 50
SAMPLES = 9
SAMPLE_US = 50_000  # a slow workload gets fewer replays, so that a sample takes about this long at most
FEWEST_SAMPLES = 3  # for a workload whose single replay takes longer than that
STALL_CYCLES = 4_000_000
EVICTING_BYTES = 256 << 20


def steady_us(replay: Run, samples: int = SAMPLES) -> float:
    """The median time per replay, back to back."""
    replay()  # the first uploads the graph
    replays = min(REPLAYS, int(SAMPLE_US / _stalled_us(replay, 1)))
    if replays == 0:
        replays, samples = 1, FEWEST_SAMPLES
    return statistics.median(_stalled_us(replay, replays) for _ in range(samples))


def cold_us(replay: Run, samples: int = 41) -> float:
    """The median time of one replay, after other data has pushed everything out of the L2 cache."""
    other = torch.ones(EVICTING_BYTES // 4, device="cuda")
    spans = []
    for _ in range(samples):
        other.sum()
        spans.append(_enqueue(replay, 1))
    return statistics.median(_elapsed_us(*span) for span in spans)


def _stalled_us(replay: Run, replays: int) -> float:
    torch.cuda._sleep(STALL_CYCLES)  # lets the host queue every replay before the first starts
    return _elapsed_us(*_enqueue(replay, replays)) / replays


def _enqueue(replay: Run, replays: int) -> tuple[torch.cuda.Event, torch.cuda.Event]:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(replays):
        replay()
    end.record()
    return start, end


def _elapsed_us(start: torch.cuda.Event, end: torch.cuda.Event) -> float:
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000
