"""Each part of the Python package imports only from the layers below it."""

import ast

from locations import REPOSITORY

PACKAGE = REPOSITORY / "python" / "ferrule"
# From the lowest up. The parts of one layer do not import each other.
LAYERS = [
    "diagnostics profiling progress",
    "errors",
    "dimensions",
    "net",
    "composites kernels storage",
    "loops translation",
    "from_onnx from_torch ports",
    "importing quantization",
    "compiler",
    "execution",
    "generation training",
    "api cli",
    "backend",
    "registration",
    "__init__ __main__",
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}


def parts_imported_by(path):
    """An import within a function counts too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}.__init__".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "ferrule")


def test_imports_go_one_way():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        others = set(parts_imported_by(path)) - {own}
        upward += [f"{path} imports {other}" for other in others if HEIGHTS[other] >= HEIGHTS[own]]
    assert not upward
