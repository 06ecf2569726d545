"""Tells whether two static networks compute the same."""

import hashlib
from collections.abc import Sequence

from ferrule.net import Network, Value
from ferrule.net.attributes import is_splat
from ferrule.net.statement import Region, Statement

# With as many elements as their operand, these only rename it. Importers leave them out where they can.
_RENAMING = ("reshape", "broadcast", "slice")


def fingerprint(network: Network) -> str:
    """Depends on the ports and on what leads to the outputs, but not on the values of named weights."""
    return _digest(network.inputs, network.outputs, _Keys().of_region(network.body, 0))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class _Keys:
    """A value's key stands for its elements in row-major order. Its readers say what shape they have."""

    def __init__(self) -> None:
        self._keys: dict[Value, str] = {}
        self._splats: set[str] = set()

    def of_region(self, region: Region, depth: int) -> list[str]:
        self._assign(region.arguments, f"argument at depth {depth}")
        for statement in region.statements:
            if self._renames(statement):
                self._keys[statement.results[0]] = self._keys[statement.operands[0]]
            else:
                self._add(statement, depth)
        return [self._keys[value] for value in region.yielded]

    def _renames(self, statement: Statement) -> bool:
        if statement.op not in _RENAMING:
            return False
        (operand,), (result,) = statement.operands, statement.results
        return self._keys[operand] in self._splats or (
            operand.size == result.size and "step" not in statement.attributes
        )

    def _add(self, statement: Statement, depth: int) -> None:
        result = statement.results[0]
        if (data := statement.data) is None:
            body = statement.region and self.of_region(statement.region, depth + 1)
            operands = [self._keys[value] for value in statement.operands]
            types = [value.type for value in (*statement.operands, *statement.results)]
            self._assign(
                statement.results, _digest(statement.op, statement.attributes, types, operands, body)
            )
            return
        splat = is_splat(data)
        elements = data.reshape(-1)[:1] if splat else data
        self._keys[result] = _digest(result.dtype, hashlib.sha256(elements.tobytes()).digest())
        if splat:
            self._splats.add(self._keys[result])

    def _assign(self, values: Sequence[Value], key: str) -> None:
        self._keys.update((value, f"{key}:{index}") for index, value in enumerate(values))
