"""Attention."""

from collections.abc import Callable
from dataclasses import replace

from ferrule.net import shapes
from ferrule.net.attributes import Keyword
from ferrule.net.dtype import DType
from ferrule.net.extent import Extent, equal
from ferrule.net.function import Function
from ferrule.net.shapes import require
from ferrule.net.statement import Region, Statement
from ferrule.net.value import Value

# From the scores to the new scores, and to a mask that is true for the keys that are seen, if there is one.
Modify = Callable[[Value], tuple[Value, Value | None]]


class AttentionOps(Function):
    def attention(
        self,
        query: Value,
        key: Value,
        value: Value,
        modify: Modify,
        *,
        safe: bool = False,
        precision: str | None = None,
    ) -> Value:
        """`modify` is called once, on f32 scores. What else it reads is captured."""
        self._check_operands(query, key, value)
        scores = self._value("the scores", (*query.shape[:-1], key.shape[-2]), DType.f32)
        self._blocks.append([])
        try:
            yielded = [each for each in modify(scores) if each is not None]
        finally:
            statements = self._blocks.pop()
        for each in yielded:
            fits = self._broadcasts_to(each.shape, scores.shape)
            require(fits, f"a mask does not broadcast to the scores, of shape {list(scores.shape)}")

        captures, region = self._isolated(Region([scores], statements, yielded))
        result = self._value("the result of attention", (*query.shape[:-1], value.shape[-1]), value.dtype)
        statement = self._statement(
            "attention",
            [query, key, value, *captures],
            [result],
            safe=bool(safe),
            precision=None if precision is None else Keyword(precision),
        )
        return self._append(replace(statement, regions=[region]))

    def _isolated(self, region: Region) -> tuple[list[Value], Region]:
        """What the region reads from outside, and the region with an argument for each of those."""
        own = {*region.arguments, *(result for each in region.statements for result in each.results)}
        read = [*(operand for each in region.statements for operand in each.operands), *region.yielded]
        arguments = {
            x: self._value("a capture", x.shape, x.dtype) for x in dict.fromkeys(read) if x not in own
        }

        def inside(statement: Statement) -> Statement:
            return replace(statement, operands=[arguments.get(x, x) for x in statement.operands])

        return list(arguments), Region(
            [*region.arguments, *arguments.values()],
            [inside(each) for each in region.statements],
            [arguments.get(x, x) for x in region.yielded],
        )

    def _check_operands(self, query: Value, key: Value, value: Value) -> None:
        shapes.floats("attention", query, value)
        shapes.same_elements("attention", query, key)
        require(
            query.rank == key.rank == value.rank >= 2, "attention needs operands of one rank, of at least 2"
        )
        depths, lengths = (query.shape[-1], key.shape[-1]), (key.shape[-2], value.shape[-2])
        self._require(equal(*depths), "the queries have {!s} channels, and the keys {!s}".format(*depths))
        self._require(equal(*lengths), "there are {!s} keys, but {!s} values".format(*lengths))
        for shared in key, value:
            for heads, own in zip(query.shape[:-2], shared.shape, strict=False):
                shares = equal(heads, own) if isinstance(own, Extent) else equal(heads % own, 0)
                self._require(shares, f"{heads!s} query heads cannot share {own!s} key or value heads")
