"""Makes the `torch.compile` backend known where the package is on the path but not installed."""

import sys


def register_backend() -> None:
    if "torch" not in sys.modules:
        return
    from importlib.metadata import entry_points

    # PyTorch registers an entry point itself, and refuses a name twice.
    if not entry_points(group="torch_dynamo_backends", name="ferrule"):
        import torch._dynamo

        from ferrule.backend import compile_graph

        torch._dynamo.register_backend(compile_graph, name="ferrule")
