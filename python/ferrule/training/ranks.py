"""The collectives of a step with a process group. They are all `torch.distributed`'s."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ferrule.errors import InputError


class Ranks:
    def __init__(self, group: Any, gpu: int | None) -> None:
        """`gpu` is the index of the step's GPU, if it runs on one."""
        if not (dist.is_available() and isinstance(group, dist.ProcessGroup)):
            raise InputError(
                "process_group must be a group of torch.distributed that this process is in, such as "
                f"torch.distributed.group.WORLD, got {group!r:.80}"
            )
        is_on_gpu = gpu is not None and torch.cuda.is_available()
        if not is_on_gpu and dist.get_backend(group) == dist.Backend.NCCL:
            raise InputError("NCCL needs a step on the device 'cuda'; use a gloo group for any other")
        self._group, self.own, self.count = group, dist.get_rank(group), dist.get_world_size(group)
        # Where the tensors of a collective lie.
        self.device = torch.device(f"cuda:{gpu}" if is_on_gpu else "cpu")
        self._side = torch.cuda.Stream(self.device) if is_on_gpu else None

    def check_alike(self, what: str, description: object) -> None:
        """Raises on every rank unless all give the same description."""
        digest = int.from_bytes(hashlib.blake2b(repr(description).encode(), digest_size=7).digest(), "little")
        extremes = torch.tensor([digest, -digest], device=self.device)
        dist.all_reduce(extremes, dist.ReduceOp.MAX, self._group)
        if extremes.sum():
            raise InputError(f"the ranks of the process group differ in {what}")

    def broadcast(self, tensors: Mapping[str, Tensor]) -> None:
        """Overwrites the tensors with those of the group's first rank."""
        types = [(name, x.dtype, x.shape) for name, x in tensors.items()]
        self.check_alike("the names, types or shapes of their parameters and buffers", types)
        source = dist.get_global_rank(self._group, 0)
        for tensor in tensors.values():
            own = tensor.detach()
            shared = torch.empty(own.shape, dtype=own.dtype, device=self.device).copy_(own)
            # Not every backend has every element type.
            dist.broadcast(shared.view(-1).view(torch.uint8), source, self._group)
            if self.own and not torch.equal(shared.to(own.device), own):
                own.copy_(shared)

    def add_up(self, buckets: Sequence[Tensor], events: Sequence[Any]) -> None:
        """In place. On a GPU it is the stream that waits for the sums, and not the host.

        Each collective there waits only for its bucket's event, and so overlaps the work on later buckets.
        """
        works = []
        for index, bucket in enumerate(buckets):
            with torch.cuda.stream(self._side) if self._side else contextlib.nullcontext():
                if self._side:
                    self._side.wait_event(events[index])
                works.append(dist.all_reduce(bucket, group=self._group, async_op=True))
        for work in works:
            work.wait()
