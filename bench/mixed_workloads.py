"""Training steps in mixed bf16."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch import nn

from accuracy import NETWORK_BOUNDS
from models import classifier
from networks import calibrate
from training import MixedTrainingWorkload
from transformer_networks import Gpt2
from workload import Shape

IMAGE_CLASSES = 1000


def _training(
    name: str, build: Callable[[], nn.Module], shape: Shape, targets: int, classes: int
) -> MixedTrainingWorkload:
    return MixedTrainingWorkload(
        f"train/{name}",
        build,
        [shape, (targets,)],
        NETWORK_BOUNDS["bf16"],
        is_network=True,
        integers={1: range(classes)},
    )


def gpt2_training(batch: int, length: int, vocabulary: int = 50304, **sizes: int) -> MixedTrainingWorkload:
    module, shape = partial(_gpt2, vocabulary, length, **sizes), (batch, length)
    workload = _training(f"gpt2_{batch}x{length}", module, shape, math.prod(shape), vocabulary)
    return replace(workload, integers={0: range(vocabulary), **workload.integers})


def _gpt2(vocabulary: int, length: int, **sizes: int) -> nn.Module:
    return calibrate(Gpt2(vocabulary, length, **sizes))


def classifier_training(name: str, model: str, batch: int, side: int = 224) -> MixedTrainingWorkload:
    """One of timm's, with channels last."""
    forward = classifier(model, batch, side, library="timm")
    workload = _training(f"{name}_b{batch}", forward.module, forward.shapes[0], batch, IMAGE_CLASSES)
    return replace(workload, channels_last=True)


def small_mlp_training(batch: int) -> MixedTrainingWorkload:
    return _training(f"small_mlp_b{batch}", _small_mlp, (batch, 64), batch, 18)


def _small_mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 18))
