"""Tells from the model's source whether a text that it is making is only a message for people.

Python's strings cannot be followed while it runs. Where the source leaves doubt, the text counts as read.
"""

import ast
import enum
import functools
import inspect
import linecache
import re
from collections.abc import Iterable
from types import FrameType

from ferrule.from_torch.lines import frames_of_model, is_library

# The last name of a function that is taken to do nothing with a text but show it.
_REPORTERS = re.compile(
    r"(.*[._])?(p?print|warn|warning|log|debug|info|error|exception|critical|check|assert|verify|validate"
    r"|require|expect|record_function|nvtx\.range|std(out|err)\.write)(_\w+)?"
)
# A line and a column.
_Place = tuple[int, int]


class _Use(enum.IntEnum):
    SHOWN, RETURNED, READ = range(3)


def is_making_message(innermost: FrameType) -> bool:
    for frame in frames_of_model(innermost):
        use = _use_in(frame)
        # A package for logging does all kinds of things with a message, so its caller is asked.
        if use is _Use.SHOWN or (use is _Use.READ and not is_library(frame.f_code.co_filename)):
            return use is _Use.SHOWN
    return False


def _use_in(frame: FrameType) -> _Use:
    if frame.f_code.co_name == "__repr__":  # That of a dataclass has no source.
        return _Use.RETURNED
    lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    if not 0 < frame.f_lineno <= len(lines):
        return _Use.READ
    positions = getattr(inspect.getframeinfo(frame, 0), "positions", None)  # Python 3.10 has none.
    line = lines[frame.f_lineno - 1]
    column = getattr(positions, "col_offset", None) or len(line) - len(line.lstrip())
    return _use_at(_parsed("".join(lines)), (frame.f_lineno, column), frozenset())


@functools.lru_cache(maxsize=8)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # The file has changed since it was imported.
        return ast.Module([], [])


@functools.lru_cache(maxsize=256)
def _use_at(file: ast.Module, place: _Place, followed: frozenset[str]) -> _Use:
    """What becomes of the value at that place. The uses of the `followed` variables are counted already."""
    around = [node for node in ast.walk(file) if _holds(node, place)]
    if not (functions := [node for node in around if _is_function(node)]):
        return _Use.READ
    function = functions[-1]
    if isinstance(function, ast.Lambda):
        prints = (_callee(node) == "print" for node in around[around.index(function) :])
        return _Use.SHOWN if any(prints) else _Use.RETURNED
    match [node for node in around if isinstance(node, ast.stmt)][-1]:
        case ast.Raise():
            return _Use.SHOWN
        case ast.Assert(test=test) if not _holds(test, place):
            return _Use.SHOWN
        case ast.Expr(value=call) | ast.With(items=[ast.withitem(context_expr=call)]) if _reports(file, call):
            return _Use.SHOWN
        case ast.Return():
            return _Use.RETURNED
        case (
            ast.Assign(targets=[ast.Name(id=name)])
            | ast.AnnAssign(target=ast.Name(id=name))
            | ast.AugAssign(target=ast.Name(id=name))
        ) if not any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(function)):
            places = () if name in followed else _reads_of(name, function)
            return max((_use_at(file, each, followed | {name}) for each in places), default=_Use.SHOWN)
    return _Use.READ


def _is_function(node: ast.AST) -> bool:
    """A lambda with no parameters only puts off a part of its statement, as for `torch._check`."""
    return isinstance(node, ast.FunctionDef) or (
        isinstance(node, ast.Lambda) and bool(ast.unparse(node.args))
    )


def _holds(node: ast.AST, place: _Place) -> bool:
    if not isinstance(node, ast.stmt | ast.expr):
        return False
    return (node.lineno, node.col_offset) <= place < (node.end_lineno, node.end_col_offset)


def _reads_of(name: str, function: ast.AST) -> Iterable[_Place]:
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name)
    return [(node.lineno, node.col_offset) for node in names if isinstance(node.ctx, ast.Load)]


def _callee(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _reports(file: ast.Module, call: ast.AST) -> bool:
    """Whether its name says so, or it is defined in the file and does nothing else."""
    if _REPORTERS.fullmatch(_callee(call)):
        return True
    name = _callee(call).removeprefix("self.")
    bodies = [node.body for node in ast.walk(file) if isinstance(node, ast.FunctionDef) and node.name == name]
    return bool(bodies) and all(_only_reports(statement) for body in bodies for statement in body)


def _only_reports(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(body=body, orelse=otherwise):
            return all(map(_only_reports, body + otherwise))
        case ast.Expr(value=value):
            return isinstance(value, ast.Constant) or bool(_REPORTERS.fullmatch(_callee(value)))
    return isinstance(statement, ast.Raise | ast.Assert | ast.Pass)
