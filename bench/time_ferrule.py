"""Times a compiled workload, and checks what it computes."""

from dataclasses import replace

import torch

from artifacts import Artifact
from check import checked_error
from expectation import expectation
from ferrule.composites.randomness import GENERATOR
from results import FerruleResult
from time_torch import allow_fastest
from timing import SAMPLES, cold_us, steady_us
from training import TrainingWorkload, check_descent
from trial import load


def time_ferrule(artifact: Artifact, samples: int = SAMPLES) -> FerruleResult:
    if isinstance(artifact.workload, TrainingWorkload):
        result = _time_training(artifact.workload, artifact, samples)
    else:
        result = _time_inference(artifact, samples)
    return replace(
        result,
        compile_seconds=artifact.compile_seconds,
        compile_bytes=artifact.compile_bytes,
        import_seconds=artifact.import_seconds,
    )


def _time_inference(artifact: Artifact, samples: int) -> FerruleResult:
    """Checks the output of the timed replays."""
    workload, arguments, expected = expectation(artifact)
    with load(workload, artifact, arguments) as trial:
        cold = cold_us(trial.replay) if workload.latency_bound else None
        trial.poison()
        steady = steady_us(trial.replay, samples)
        error = checked_error(workload, trial.output, expected)
        if workload.is_network:
            trial.check_second_input()
    return FerruleResult(
        artifact.launches, steady, error, cold, workload.error_bound, new_shape_ms=trial.new_shape_ms
    )


def _time_training(workload: TrainingWorkload, artifact: Artifact, samples: int) -> FerruleResult:
    """Checks the first step. The timed ones go on from it, on the same batch, and so must lower the loss."""
    module, inputs = artifact.load_module(), workload.make_inputs("cuda")
    allow_fastest(workload)
    torch.cuda.empty_cache()  # The runtime cannot use what PyTorch has cached.
    with load(workload, artifact, workload.arguments(module, inputs)) as trial:
        trial.replay()
        state = {name: trial.instance.get_state(name, trial.stream) for name in trial.instance.weights}
        after = {name: torch.from_numpy(array) for name, array in state.items()}
        first = workload.outcome(trial.output.clone(), module, after)
        seed = int(state[GENERATOR][0]) if GENERATOR in state else 0
        error, bound = workload.check_first_step(first, module, inputs, seed)
        trial.poison()
        steady = steady_us(trial.replay, samples)
        check_descent(first.loss, trial.output)
    return FerruleResult(artifact.launches, steady, error, error_bound=bound)
