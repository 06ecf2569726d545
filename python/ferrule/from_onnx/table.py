"""Which ops are supported, and by what."""

from ferrule.from_onnx import (
    attention,
    contrib_ops,
    contrib_schemas,
    elementwise,
    generating,
    grid_sample,
    indexing,
    layers,
    products,
    quantized_layers,
    quantizing,
    randomness,
    ranking,
    recurrent,
    reductions,
    resize,
    slicing,
    spectra,
    views,
    windows,
)
from ferrule.from_onnx.loops import LOOPS
from ferrule.from_onnx.node import Translator
from ferrule.from_onnx.selecting import SELECTORS
from ferrule.from_onnx.sequences import MAKERS, READERS

OLDEST_OPSET = 13
NEWEST_OPSET = 29

TRANSLATORS: dict[str, Translator] = {
    op: translator
    for module in (
        attention,
        elementwise,
        generating,
        grid_sample,
        indexing,
        layers,
        products,
        quantized_layers,
        quantizing,
        randomness,
        ranking,
        recurrent,
        reductions,
        resize,
        slicing,
        spectra,
        views,
        windows,
    )
    for op, translator in module.TRANSLATORS.items()
}

# Any op that the standard defines by a function is expanded. These are the ones known to work that way.
_EXPANDED = """
    CausalConvWithState CenterCropPad GeGLU GroupedMatMul LinearAttention LogCumSumExp
    NegativeLogLikelihoodLoss RotaryEmbedding SoftmaxCrossEntropyLoss Softsign SwiGLU Swish ThresholdedRelu
    Unpack
"""
# These need constant operands.
_FOLDED = "BlackmanWindow Constant HammingWindow HannWindow"


def contributed_ops() -> list[str]:
    """The ops of ONNX Runtime's own domain that can be imported."""
    return sorted(
        f"{contrib_schemas.DOMAIN}.{op}" for op in (*contrib_ops.TRANSLATORS, *contrib_ops.STANDARDIZED)
    )


def supported_ops() -> list[str]:
    """The standard ops that can be imported. A few others can too, where all their inputs are constants."""
    return sorted(
        {*TRANSLATORS, *_EXPANDED.split(), *_FOLDED.split(), "If", *LOOPS, *SELECTORS, *MAKERS, *READERS}
    )
