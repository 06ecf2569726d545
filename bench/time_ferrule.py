"""Times a compiled workload, and checks what it computes."""

from dataclasses import replace

import torch

from accuracy import network_bound
from artifacts import Artifact
from check import checked_error, reference
from ferrule.training.names import GENERATOR
from results import FerruleResult
from time_torch import allow_fastest, eager
from timing import cold_us, steady_us
from training import Outcome, TrainingWorkload
from trial import load
from workload import NoResultError, Workload
from workloads import WORKLOADS


def time_ferrule(name: str, artifact: Artifact) -> FerruleResult:
    workload = WORKLOADS[name]
    if isinstance(workload, TrainingWorkload):
        result = _time_training(workload, artifact)
    else:
        result = _time_inference(workload, artifact)
    return replace(result, compile_seconds=artifact.compile_seconds, compile_bytes=artifact.compile_bytes)


def _time_inference(workload: Workload, artifact: Artifact) -> FerruleResult:
    """Checks the output of the timed replays."""
    module, inputs = artifact.load_module(), workload.make_inputs("cuda")
    arguments, expected = workload.arguments(module, inputs), reference(workload, module, inputs)
    if workload.is_network:
        from_pytorch = workload.as_declared(eager(workload, module, inputs)())
        workload = replace(workload, error_bound=network_bound(workload.error_bound, from_pytorch, expected))
    with load(workload, artifact, arguments) as trial:
        cold = cold_us(trial.replay) if workload.latency_bound else None
        trial.poison()
        steady = steady_us(trial.replay)
        error = checked_error(workload, trial.output, expected)
        if workload.is_network:
            trial.check_second_input()
    return FerruleResult(
        artifact.launches, steady, error, cold, workload.error_bound, new_shape_ms=trial.new_shape_ms
    )


def _time_training(workload: TrainingWorkload, artifact: Artifact) -> FerruleResult:
    """Checks the first step. The timed ones go on from it, on the same batch, and so must lower the loss."""
    module, inputs = artifact.load_module(), workload.make_inputs("cuda")
    allow_fastest()
    with load(workload, artifact, inputs) as trial:
        trial.replay()
        state = {name: trial.instance.get_state(name, trial.stream) for name in trial.instance.weights}
        after = {name: torch.from_numpy(array) for name, array in state.items()}
        first = Outcome.of(trial.output.clone(), module, after)
        seed = int(state[GENERATOR][0]) if GENERATOR in state else 0
        error, bound = workload.check_first_step(first, module, inputs, seed)
        trial.poison()
        steady = steady_us(trial.replay)
        if not trial.output < first.loss:
            raise NoResultError(f"the loss went from {float(first.loss):.3g} to {float(trial.output):.3g}")
    return FerruleResult(artifact.launches, steady, error, error_bound=bound)
