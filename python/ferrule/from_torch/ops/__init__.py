"""The translators of ATen ops. Importing a module enters its ops in the table."""

from ferrule.from_torch.ops import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    contractions,
    division,
    factories,
    fake_quantizing,
    gradients,
    indexing,
    norms,
    pools,
    quantizing,
    recurrent,
    reductions,
    resizing,
    scaled_products,
    scattering,
    views,
)
from ferrule.from_torch.ops.randomness import DRAWS
from ferrule.from_torch.ops.table import TRANSLATORS

__all__ = ["DRAWS", "TRANSLATORS", "supported_ops"]


def supported_ops() -> list[str]:
    """The ATen ops that are translated. PyTorch decomposes many others into these."""
    return sorted(op for op in TRANSLATORS | DRAWS if not op.startswith("ferrule."))
