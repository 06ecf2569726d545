"""Times a compiled workload, and checks the output of the timed replays."""

from artifacts import Artifact
from results import FerruleResult
from timing import cold_us, steady_us
from trial import load
from workloads import WORKLOADS


def time_ferrule(name: str, artifact: Artifact) -> FerruleResult:
    workload = WORKLOADS[name]
    with load(workload, artifact) as trial:
        cold = cold_us(trial.replay) if workload.latency_bound else None
        trial.poison()
        steady = steady_us(trial.replay)
        error = trial.checked_error()
        if workload.is_network:
            trial.check_second_input()
    costs = (artifact.compile_seconds, artifact.compile_bytes)
    return FerruleResult(artifact.launches, steady, error, cold, trial.workload.error_bound, *costs)
