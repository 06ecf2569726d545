"""Elementwise ops."""

from ferrule.net import shapes
from ferrule.net.attributes import Keyword, real
from ferrule.net.dtype import DType
from ferrule.net.extent import Extent
from ferrule.net.function import Function
from ferrule.net.shapes import require
from ferrule.net.value import Operand, Value

_ON_BITS = ("and", "or", "xor")
_ON_INTEGERS = ("shl", "shr")
_ON_NUMBERS = ("add", "sub", "mul", "div", "rem", "max", "min", "neg", "abs", "compare")


def _check_elements(op: str, x: Value) -> None:
    require(not x.dtype.is_float8, f"there is no {op} in {x.dtype.long_name}; convert to a wider float first")
    if op in _ON_BITS:
        require(not x.dtype.is_float, f"{op} needs integers or i1, got {x.dtype}")
    elif op in _ON_INTEGERS:
        require(x.dtype.is_integer, f"{op} needs integers, got {x.dtype}")
    elif op in _ON_NUMBERS:
        require(x.dtype is not DType.i1, f"{op} needs numbers, got i1")
    else:
        shapes.floats(op, x)


class ElementwiseOps(Function):
    """`net` has no arithmetic on bytes, so here they go through i32 and wrap around on the way back."""

    def promoted(self, x: Value) -> Value:
        """The same numbers, in a type that has arithmetic."""
        if x.dtype.is_float8:
            return self.cast(x, DType.f32)
        return self.cast(x, DType.i32) if x.dtype.is_byte else x

    def unary(self, op: str, x: Value, **numbers: float | None) -> Value:
        """The op `net.OP` with one operand."""
        _check_elements(op, x)
        y = self._unary(op, self.promoted(x), **{name: real(number) for name, number in numbers.items()})
        return self.cast(y, x.dtype)

    def binary(self, op: str, a: Operand, b: Operand) -> Value:
        """The op `net.OP` with two operands, which broadcast."""
        a, b = self._pair(op, a, b)
        _check_elements(op, a)
        y = self._op(op, [self.promoted(a), self.promoted(b)], self._broadcast(a.shape, b.shape))
        return self.cast(y, a.dtype)

    def compare(self, comparison: str, a: Operand, b: Operand) -> Value:
        require(comparison in ("eq", "ne", "lt", "le", "gt", "ge"), f"unknown comparison '{comparison}'")
        a, b = self._pair("compare", *(self.promoted(x) if isinstance(x, Value) else x for x in (a, b)))
        _check_elements("compare", a)
        shape = self._broadcast(a.shape, b.shape)
        return self._op("compare", [a, b], shape, DType.i1, comparison=Keyword(comparison))

    def ordinal(self, x: Value) -> Value:
        """Integers in the order of the floats, with NaN last."""
        shapes.floats("ordinal", x)
        return self._op("ordinal", [x], x.shape, DType.i32)

    def select(self, condition: Value, on_true: Operand, on_false: Operand) -> Value:
        require(condition.dtype is DType.i1, f"select needs an i1 condition, got {condition.dtype}")
        a, b = self._pair("select", on_true, on_false)
        shape = self._broadcast(condition.shape, a.shape, b.shape)
        return self._op("select", [condition, a, b], shape, a.dtype)

    def cast(self, x: Value, dtype: DType, *, relaxed: bool = False) -> Value:
        """If it is `relaxed`, readers may get the value before it is rounded.

        Nothing saturates in 8 bits: an integer gets the low bits, and float8 overflows to NaN or infinity.
        """
        if x.dtype is dtype:
            return x
        if (x.dtype.is_float8 or dtype.is_float8) and not (x.dtype.is_float or dtype.is_float):
            x = self.cast(x, DType.f32)
        if dtype.is_byte and x.dtype.is_float:
            x = self.cast(x, DType.i32)
        return self._op("cast", [x], x.shape, dtype, relaxed=bool(relaxed) and not dtype.is_float8)

    def quantize(self, x: Value, dtype: DType) -> Value:
        """Rounds to the nearest number of 8 bits, with ties to even, and saturates. An integer's NaN is 0."""
        shapes.floats("quantize", x)
        require(dtype.is_byte or dtype.is_float8, f"quantize gives 8 bits, not {dtype.long_name}")
        return self._op("quantize", [x], x.shape, dtype)

    def _pair(self, op: str, a: Operand, b: Operand) -> tuple[Value, Value]:
        dtypes = [operand.dtype for operand in (a, b) if isinstance(operand, Value)]
        require(bool(dtypes), f"{op} needs a tensor to take its element type from")
        a, b = self._operand(a, dtypes[0]), self._operand(b, dtypes[0])
        shapes.same_elements(op, a, b)
        return a, b

    def _operand(self, operand: Operand, dtype: DType) -> Value:
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, Extent):
            return self.size(operand, dtype)
        has_fractions = dtype.is_float or dtype.is_float8
        require(has_fractions or float(operand).is_integer(), f"{operand} is not a value of {dtype}")
        return self.constant(operand, dtype)

    def clamp(self, x: Value, *, min: float | None = None, max: float | None = None) -> Value:
        return self.unary("clamp", x, min=min, max=max)

    def elu(self, x: Value, *, alpha: float | None = None) -> Value:
        return self.unary("elu", x, alpha=alpha)

    def leaky_relu(self, x: Value, *, slope: float | None = None) -> Value:
        return self.unary("leaky_relu", x, slope=slope)

    def add(self, a: Operand, b: Operand) -> Value:
        return self.binary("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Value:
        return self.binary("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Value:
        return self.binary("mul", a, b)

    def div(self, a: Operand, b: Operand) -> Value:
        return self.binary("div", a, b)

    def rem(self, a: Operand, b: Operand) -> Value:
        return self.binary("rem", a, b)

    def shl(self, a: Operand, b: Operand) -> Value:
        return self.binary("shl", a, b)

    def shr(self, a: Operand, b: Operand) -> Value:
        return self.binary("shr", a, b)

    def pow(self, a: Operand, b: Operand) -> Value:
        return self.binary("pow", a, b)

    def copysign(self, a: Operand, b: Operand) -> Value:
        return self.binary("copysign", a, b)

    def max(self, a: Operand, b: Operand) -> Value:
        return self.binary("max", a, b)

    def min(self, a: Operand, b: Operand) -> Value:
        return self.binary("min", a, b)

    def and_(self, a: Operand, b: Operand) -> Value:
        return self.binary("and", a, b)

    def or_(self, a: Operand, b: Operand) -> Value:
        return self.binary("or", a, b)

    def xor(self, a: Operand, b: Operand) -> Value:
        return self.binary("xor", a, b)

    def abs(self, x: Value) -> Value:
        return self.unary("abs", x)

    def ceil(self, x: Value) -> Value:
        return self.unary("ceil", x)

    def cos(self, x: Value) -> Value:
        return self.unary("cos", x)

    def erf(self, x: Value) -> Value:
        return self.unary("erf", x)

    def exp(self, x: Value) -> Value:
        return self.unary("exp", x)

    def expm1(self, x: Value) -> Value:
        return self.unary("expm1", x)

    def floor(self, x: Value) -> Value:
        return self.unary("floor", x)

    def gelu(self, x: Value) -> Value:
        return self.unary("gelu", x)

    def gelu_tanh(self, x: Value) -> Value:
        return self.unary("gelu_tanh", x)

    def hardsigmoid(self, x: Value) -> Value:
        return self.unary("hardsigmoid", x)

    def hardswish(self, x: Value) -> Value:
        return self.unary("hardswish", x)

    def log(self, x: Value) -> Value:
        return self.unary("log", x)

    def log1p(self, x: Value) -> Value:
        return self.unary("log1p", x)

    def mish(self, x: Value) -> Value:
        return self.unary("mish", x)

    def neg(self, x: Value) -> Value:
        return self.unary("neg", x)

    def reciprocal(self, x: Value) -> Value:
        return self.unary("reciprocal", x)

    def relu(self, x: Value) -> Value:
        return self.unary("relu", x)

    def round(self, x: Value) -> Value:
        return self.unary("round", x)

    def rsqrt(self, x: Value) -> Value:
        return self.unary("rsqrt", x)

    def sigmoid(self, x: Value) -> Value:
        return self.unary("sigmoid", x)

    def sign(self, x: Value) -> Value:
        return self.unary("sign", x)

    def silu(self, x: Value) -> Value:
        return self.unary("silu", x)

    def sin(self, x: Value) -> Value:
        return self.unary("sin", x)

    def softplus(self, x: Value) -> Value:
        return self.unary("softplus", x)

    def sqrt(self, x: Value) -> Value:
        return self.unary("sqrt", x)

    def tan(self, x: Value) -> Value:
        return self.unary("tan", x)

    def tanh(self, x: Value) -> Value:
        return self.unary("tanh", x)
