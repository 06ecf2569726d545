"""The errors that Ferrule raises."""

from collections.abc import Iterable, Mapping, Sequence

from ferrule.diagnostics import Diagnostic


class Error(Exception):
    """The base of every error of Ferrule."""

    # What the native tool reported, if that is where the error comes from.
    diagnostics: Sequence[Diagnostic] = ()


class ModelError(Error):
    """A model is malformed, or needs a shape or a type that `net` does not have."""


class UnsupportedError(ModelError):
    """A model has ops that cannot be translated. `ops` holds (op, node name, reason) for each."""

    # A way out, which ends the message.
    advice: str | None = None

    def __init__(self, ops: Iterable[tuple[str, str, str]], lines: Mapping[str, str] | None = None) -> None:
        """`lines` says where in the user's code a node comes from."""
        self.ops, self._lines = list(ops), dict(lines or {})
        super().__init__(self.ops, self._lines)

    def __str__(self) -> str:
        nodes: dict[tuple[str, str], list[str]] = {}
        for op, node, reason in self.ops:
            nodes.setdefault((op, reason), []).append(node)
        text = [f"the model has {len(self.ops)} unsupported node{'s' * (len(self.ops) != 1)}:"]
        for (op, reason), names in nodes.items():
            text.append(f"  {op} at {', '.join(names)}: {reason}")
            text += dict.fromkeys(f"    {self._lines[name]}" for name in names if name in self._lines)
        return "\n".join([*text, self.advice] if self.advice else text)


class StateError(ModelError):
    """A model keeps state from call to call where the tracer does not follow it."""


class CannotVaryError(ModelError):
    """An op has no one translation for all sizes of these `dimensions`."""

    def __init__(self, dimensions: Iterable[str], reason: str) -> None:
        self.dimensions, self.reason = tuple(sorted(dimensions)), reason
        super().__init__(self.dimensions, reason)

    def __str__(self) -> str:
        names = " and ".join(f"'{name}'" for name in self.dimensions)
        return f"dimension{'s' * (len(self.dimensions) > 1)} {names} cannot vary: {self.reason}"


class CompileError(Error):
    """The compiler refused a model or an artifact, or is not installed."""


class InputError(Error):
    """An argument, an input or a weight is not what the model takes."""


class DeviceError(Error):
    """The device is missing, or failed."""


class GradientError(Error):
    """A backward pass reached a model that was compiled for inference, or cannot be compiled."""
