"""The errors that Ferrule raises."""

from collections.abc import Iterable


class Error(Exception):
    """The base of every error of Ferrule."""


class ModelError(Error):
    """A model is malformed, or needs a shape or a type that `net` does not have."""


class UnsupportedError(ModelError):
    """A model has ops that cannot be translated. `ops` holds (op, node name, reason) for each."""

    def __init__(self, ops: Iterable[tuple[str, str, str]]) -> None:
        self.ops = list(ops)
        super().__init__(self.ops)

    def __str__(self) -> str:
        nodes: dict[tuple[str, str], list[str]] = {}
        for op, node, reason in self.ops:
            nodes.setdefault((op, reason), []).append(node)
        lines = [f"the model has {len(self.ops)} unsupported node{'s' * (len(self.ops) != 1)}:"]
        lines += [f"  {op} at {', '.join(names)}: {reason}" for (op, reason), names in nodes.items()]
        return "\n".join(lines)


class CompileError(Error):
    """The compiler refused a model or an artifact, or is not installed."""


class InputError(Error):
    """An argument, an input or a weight is not what the model takes."""


class DeviceError(Error):
    """The device is missing, or failed."""


class GradientError(Error):
    """A backward pass reached a model that was compiled for inference."""
