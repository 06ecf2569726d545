"""Trains a classifier on several GPUs, each with its own share of the data.

    torchrun --standalone --nproc-per-node 2 examples/train_distributed.py

With `--device sim` it needs no GPU, and the ranks talk through gloo.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import ferrule

FEATURES, CLASSES, SAMPLES, BATCH = 16, 4, 200, 64


def make_data() -> TensorDataset:
    """Points around one centre for each class. Every rank makes the same."""
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(CLASSES, FEATURES, generator=generator)
    labels = torch.randint(CLASSES, (SAMPLES,), generator=generator)
    return TensorDataset(centres[labels] + torch.randn(SAMPLES, FEATURES, generator=generator), labels)


def train(device: str, epochs: int) -> None:
    place, data = "cuda" if device == "cuda" else "cpu", make_data()
    sampler = DistributedSampler(data)
    loader = DataLoader(data, BATCH, sampler=sampler)

    model = nn.Sequential(nn.Linear(FEATURES, 32), nn.GELU(), nn.Dropout(0.1), nn.Linear(32, CLASSES))
    step = ferrule.compile_training(
        model.to(place),
        nn.CrossEntropyLoss(),
        torch.optim.AdamW(model.parameters(), lr=0.03),
        [x.to(place) for x in next(iter(loader))],
        max_grad_norm=1.0,
        process_group=dist.group.WORLD,
        device=device,
    )
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        loss = torch.stack([step(x.to(place), labels.to(place)) for x, labels in loader]).mean()
        dist.all_reduce(loss)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {loss / dist.get_world_size():.3f}, norm {step.grad_norm():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    if not dist.is_torchelastic_launched():
        parser.error("start it with torchrun")
    if arguments.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if arguments.device == "cuda" else "gloo")
    try:
        train(arguments.device, arguments.epochs)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
