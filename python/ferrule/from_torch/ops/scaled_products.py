"""Matrix products of codes that come with their scales."""

from ferrule.composites.quantizing import dequantize, over_blocks
from ferrule.from_torch.ops.quantizing import along_axis
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Size, Value
from ferrule.net.shapes import require

# The side of a block that shares a scale in `_scaled_mm`.
_SCALED_BLOCK = 128
# The numbers of `ScalingType.TensorWise` and `ScalingType.RowWise`.
_PLAIN_RECIPES = ([0], [1])


@translates("_weight_int8pack_mm")
def _product_with_bytes(call: Call, x: Value, codes: Value, scale: Value) -> Value:
    return call.net.linear(x, call.promote(dequantize(codes, along_axis(scale, codes, 0))))


def _scaled(codes: Value, scale: Value) -> Value:
    """A matrix has a scale for all of it, for each row or column, or for each block."""
    if scale.size == 1:
        return dequantize(codes, codes.builder.reshape(scale, ()))
    mismatch = f"scales of shape {list(scale.shape)} do not fit a matrix of shape {list(codes.shape)}"
    require(scale.rank == 2, mismatch)
    for axis, size in enumerate(codes.shape):
        count: Size = scale.shape[axis]
        if count not in (1, size):
            require(count == (size + _SCALED_BLOCK - 1) // _SCALED_BLOCK, mismatch)
            scale = over_blocks(scale, axis, _SCALED_BLOCK, size)
    return dequantize(codes, scale)


@translates("_scaled_mm")
def _scaled_product(
    call: Call,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    bias: Value | None,
    result_scale: Value | None,
    *_type_and_speed: object,
) -> Value:
    """PyTorch overlooks the result's scale unless the result is float8."""
    require(result_scale is None or not call.dtype.is_float8, "scale_result is not supported")
    y = _scaled(a, a_scale) @ _scaled(b, b_scale)
    return call.promote(y if bias is None else y + call.widen(bias))


@translates("_scaled_mm_v2")
def _scaled_product_by_recipes(
    call: Call,
    a: Value,
    b: Value,
    a_scales: list[Value],
    a_recipes: list[int],
    a_swizzles: list[int],
    b_scales: list[Value],
    b_recipes: list[int],
    b_swizzles: list[int],
    bias: Value | None,
    _dtype: object,
    contracted: list[int],
    _is_fast: bool,
) -> Value:
    is_plain = a_recipes in _PLAIN_RECIPES and b_recipes in _PLAIN_RECIPES
    require(is_plain and not any(a_swizzles + b_swizzles), "its scales must be by tensor or by row")
    require(not contracted, "contraction_dim is not supported")
    return _scaled_product(call, a, b, a_scales[0], b_scales[0], bias, None)
