"""Which workloads each generated section of the performance page holds, and in which kind of table."""

import fnmatch
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import tables
from architectures import ARCHITECTURES
from results import Results
from workload import Workload
from workloads import (
    ATTENTION,
    COMPARISONS,
    DECODE,
    DYNAMIC,
    IMAGES,
    LAYERS,
    LINEAR,
    MIXED_TRAINING,
    NETWORKS,
    TIMM,
    TRAINING,
    TRANSFORMERS,
    WORKLOADS,
)


@dataclass(frozen=True)
class Section:
    """One table, all from one run."""

    name: str
    table: Callable[[Results, Sequence[str]], str]
    rows: Sequence[str]  # the names of workloads or, in a table of layers, patterns

    @property
    def workloads(self) -> list[Workload]:
        names = [name for row in self.rows for name in fnmatch.filter(WORKLOADS, row)]
        twins = [tables.STATIC_TWINS[name] for name in names if name in tables.STATIC_TWINS]
        return [WORKLOADS[name] for name in dict.fromkeys([*names, *twins])]

    def is_measured(self, results: Results) -> bool:
        return all(workload.name in results.ferrule for workload in self.workloads)

    def render(self, results: Results) -> str:
        return f"{_caption(results, self.workloads)}\n\n{self.table(results, self.rows)}"


def _caption(results: Results, workloads: Sequence[Workload]) -> str:
    flags = " --all" * any(each.is_heavy for each in workloads) + " --tune" * results.tuned
    has_peer = any(each.name in results.torch for each in workloads)
    peer = f", beside PyTorch {results.torch_version}'s CUDA graph" if has_peer else ""
    return f"Measured by `python bench/run.py{flags}` on {results.card}{peer}."


def _names(workloads: Iterable[Workload]) -> list[str]:
    return [each.name for each in workloads]


_BLOCKS = ["add_one", "conv1d_block", "conv_block/*"]
_CONTRACTIONS = ["conv/*/bn_relu", "conv_nhwc_f16/*/bn_relu", "bmm/*", "bmm_bf16/*", "gemm/4096"]
_GROUPED_CONVS = ["depthwise/*", "depthwise_nhwc_f16/*", "grouped/*", "grouped_nhwc_f16/*"]

SECTIONS = [
    Section("architectures", tables.networks_with_mean, _names(ARCHITECTURES)),
    Section("networks", tables.networks, _names(NETWORKS)),
    Section("timm", tables.networks, _names(TIMM)),
    Section("transformers", tables.networks, _names(TRANSFORMERS)),
    Section("images", tables.networks, _names(IMAGES)),
    Section("large_unet", tables.networks, ["attention/sd15_unet"]),
    Section("large_policy", tables.networks, ["attention/pi0_policy"]),
    Section("mixed_training", tables.networks, _names(MIXED_TRAINING)),
    Section("training", tables.networks, _names(TRAINING)),
    Section("decode", tables.networks, _names(DECODE)),
    Section("large_decode", tables.networks, ["decode/1b_cache_in_buffers"]),
    Section("dynamic_networks", tables.dynamic, _names(each.dynamic for each in COMPARISONS)),
    Section("dynamic", tables.dynamic, _names(DYNAMIC)),
    Section("contractions", tables.layers, [*_BLOCKS, *_CONTRACTIONS]),
    Section("attention", tables.layers, [*_names(ATTENTION), "sdpa/*"]),
    Section("attention_backward", tables.layers, ["sdpa_backward/*"]),
    Section("layers", tables.layers, [*_GROUPED_CONVS, *_names(LINEAR), *_names(LAYERS)]),
]


def render_all(results: Results) -> str:
    """A row for each workload that was measured, whether the page gives it one or not."""
    measured = [each for name, each in WORKLOADS.items() if name in results.ferrule]
    static = [each for each in measured if each.name not in tables.STATIC_TWINS]
    kinds = [
        (tables.networks, [each for each in static if each.is_network]),
        (tables.layers, [each for each in static if not each.is_network]),
        (tables.dynamic, [each for each in measured if each.name in tables.STATIC_TWINS]),
    ]
    parts = [table(results, _names(workloads)) for table, workloads in kinds if workloads]
    return "\n\n".join([_caption(results, measured), *parts]) if parts else ""
