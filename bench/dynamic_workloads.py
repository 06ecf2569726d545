"""Networks that are compiled once for ranges of sizes, beside a static compile of each size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workload import Range, Shape, Workload

# By axis.
TEXT_RANGES = {0: Range("batch", 1, 64), 1: Range("length", 1, 512)}
IMAGE_RANGES = {0: Range("batch", 1, 16), 2: Range("height", 64, 800), 3: Range("width", 64, 800)}


@dataclass(frozen=True)
class Comparison:
    """One size of a network."""

    dynamic: Workload
    static: Workload


def compare(
    name: str, example: Workload, ranges: Mapping[int, Range], points: Sequence[Shape]
) -> list[Comparison]:
    """A point has a size for each axis in `ranges`.

    The dynamic model is traced at the example's sizes, which must be a point. There, both compiles are timed.
    """

    def static_at(point: Shape) -> Workload:
        extents = dict(zip(ranges, point, strict=True))
        shapes = [tuple(extents.get(*pair) for pair in enumerate(shape)) for shape in example.shapes]
        return replace(
            example,
            name=f"dynamic_networks/{name}/{'x'.join(map(str, point))}/static",
            shapes=shapes,
            has_peers=False,
            compile_is_timed=shapes == example.shapes,
        )

    def dynamic_like(static: Workload) -> Workload:
        sizes = {each.name: static.shapes[0][axis] for axis, each in ranges.items()}
        return replace(static, name=static.name.removesuffix("/static"), ranges=ranges, sizes=sizes)

    statics = [static_at(point) for point in points]
    (traced,) = (dynamic_like(each) for each in statics if each.compile_is_timed)
    return [Comparison(replace(dynamic_like(each), compiled_as=traced), each) for each in statics]
