"""Profiles ten training steps of an MLP on the GPU, as one graph and then kernel by kernel.

    python examples/profile_training.py --traces traces

It prints the ten slowest kernels with their phases, and writes a trace of each run for https://ui.perfetto.dev.
"""

import argparse
import sys
from pathlib import Path

import torch

import ferrule

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from networks import mlp

BATCH = 640


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traces", metavar="FOLDER", type=Path, default=Path(), help="where to write them")
    folder = parser.parse_args().traces

    torch.manual_seed(0)
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batch = torch.randn(BATCH, model[0].in_features), torch.randn(BATCH, model[-1].out_features)
    try:
        step = ferrule.compile_training(model, torch.nn.MSELoss(), optimizer, batch, device="cuda")
        folder.mkdir(parents=True, exist_ok=True)
        for title, name, graph in ("With the graph", "graph", True), ("Without the graph", "no_graph", False):
            trace = folder / f"training_{name}.json"
            print(f"{title}: {step.profile(*batch, steps=10, graph=graph, trace=trace)}\nTrace: {trace}\n")
    except (ferrule.Error, OSError) as failure:
        sys.exit(f"error: {failure}")


if __name__ == "__main__":
    main()
