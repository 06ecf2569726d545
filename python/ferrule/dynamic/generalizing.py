"""Finds the dimensions that one program can serve, by comparing translations at several sizes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ferrule.dimensions import Axis, Sizes
from ferrule.dynamic.family import Family, Survey
from ferrule.dynamic.fingerprint import fingerprint
from ferrule.dynamic.template import Template
from ferrule.errors import ModelError
from ferrule.imported import Imported
from ferrule.net.function import Ranges

_MOST_DIMENSIONS = 8
# Each region takes a survey and two translations, and their number doubles with each dimension.
_MOST_REGIONS = 32
_DIFFERS = "the model's ops or constants change with it"


@dataclass(frozen=True)
class General:
    """A program. Dimensions that have no range in it are fixed at the sizes that were asked for."""

    imported: Imported
    ranges: Ranges
    # By dimension: why each of its sizes needs a program of its own.
    specialised: Mapping[str, str]


class _CannotVaryError(Exception):
    def __init__(self, names: Iterable[str] | Mapping[str, str]) -> None:
        self.reasons = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, _DIFFERS)


class _NotAtOneError(Exception):
    """These dimensions may still vary from 2 on."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)


def _without(held: Sizes) -> Exception:
    """Gives up the region in which these dimensions are held."""
    ones = [name for name, size in held.items() if size == 1]
    return _NotAtOneError(ones) if ones else _CannotVaryError([*held])


class Generalizer:
    """Keeps its translations, so that asking again with more dimensions specialised is cheaper."""

    def __init__(self, family: Family, sizes: Sizes) -> None:
        self._family, self._sizes = family, dict(sizes)
        self._translations: dict[tuple[int, ...], Imported | None] = {}
        self._surveys: dict[str, Survey] = {}
        self._not_at_one: set[str] = set()

    def generalize(self, specialised: Mapping[str, str]) -> General:
        specialised = {**self._unwritable(), **specialised}
        while ranges := self._ranges(specialised):
            if imported := self._attempt(ranges, specialised):
                return General(imported, ranges, specialised)
        return General(self._translation(self._sizes) or self._family.translate(self._sizes), {}, specialised)

    def _attempt(self, ranges: Ranges, specialised: dict[str, str]) -> Imported | None:
        """A failure narrows the ranges of the next attempt."""
        try:
            return self._dynamic(ranges)
        except _CannotVaryError as error:
            specialised.update(error.reasons)
        except _NotAtOneError as error:
            self._not_at_one |= error.names
        return None

    def _unwritable(self) -> dict[str, str]:
        names = list(self._family.dimensions)
        reasons = dict.fromkeys(names[_MOST_DIMENSIONS:], f"at most {_MOST_DIMENSIONS} dimensions can vary")
        reasons |= {name: "its name has a '*' or an '='" for name in names if {"*", "="} & set(name)}
        for pattern in self._family.patterns:
            for axis in pattern:
                if isinstance(axis, Axis) and axis != Axis(axis.name):
                    reasons[axis.name] = f"an input has an axis of {axis}"
        return reasons

    def _ranges(self, specialised: Mapping[str, str]) -> Ranges:
        ranges = {}
        for name, dimension in self._family.dimensions.items():
            least = max(dimension.least, 2 if name in self._not_at_one else 1)
            if name not in specialised and least <= self._sizes[name] and least < dimension.most:
                ranges[name] = least, dimension.most
        return ranges

    def _dynamic(self, ranges: Ranges) -> Imported:
        # Importers leave out ops that do nothing, as some do at size 1 or at the full length of a table.
        inner = {
            name: max(least, 2, min(self._sizes[name], most - 2)) for name, (least, most) in ranges.items()
        }
        base = self._sizes | inner
        if (imported := self._translation(base)) is None:
            raise _CannotVaryError([name for name in ranges if base[name] != self._sizes[name]] or [*ranges])
        regions = self._regions(base, ranges)
        template = self._template(imported, base, ranges)
        for sizes in self._probes(base, ranges, regions):
            if not self._agrees(imported, template, sizes):
                raise self._blame(imported, template, base, sizes)
        written = {name: max(size, 2) for name, size in self._sizes.items()}
        return replace(imported, network=template.write(written, ranges))

    def _template(self, imported: Imported, base: dict[str, int], ranges: Ranges) -> Template:
        template = Template(imported.network, base)
        for name in ranges:
            other = self._translation(base | {name: base[name] + 1})
            if other is None or not template.learn(name, base[name] + 1, other.network):
                raise _CannotVaryError([name])
        if template.growing_constants():
            sizes = base | {name: most for name, (_, most) in ranges.items()}
            largest = self._translation(sizes)
            if lacking := template.learn_tables(sizes, largest.network) if largest else set(ranges):
                raise _CannotVaryError(sorted(lacking))
        return template

    def _regions(self, base: dict[str, int], ranges: Ranges) -> list[dict[str, int]]:
        """The ways to hold dimensions at 1 or at a landmark. Within each, the model takes one path."""
        regions: list[dict[str, int]] = [{}]
        for held in regions:
            free = {name: (max(least, 2), most) for name, (least, most) in ranges.items() if name not in held}
            survey = self._survey(base | held, free)
            if survey.specialised:
                raise _without(held) if held else _CannotVaryError(survey.specialised)
            for name in free:
                least, most = ranges[name]
                marks = [
                    size for size in sorted({1, *survey.landmarks.get(name, ())}) if least <= size <= most
                ]
                regions += [region for size in marks if (region := held | {name: size}) not in regions]
            if len(regions) > _MOST_REGIONS:
                raise _without(dict([regions[-1].popitem()]))
        return regions

    def _survey(self, sizes: Sizes, free: Ranges) -> Survey:
        key = repr((sizes, free))
        if key not in self._surveys:
            try:
                self._surveys[key] = self._family.survey(sizes, free) if free else Survey()
            except ModelError as error:
                refused = [
                    name
                    for name, ends in free.items()
                    if any(self._translation({**sizes, name: end}) is None for end in ends)
                ]
                self._surveys[key] = Survey(specialised=dict.fromkeys(refused or free, str(error)))
        return self._surveys[key]

    def _probes(
        self, base: dict[str, int], ranges: Ranges, regions: Iterable[dict[str, int]]
    ) -> Iterator[dict[str, int]]:
        largest = base | {name: most for name, (_, most) in ranges.items()}
        yield from (base | {name: base[name] + 1} for name, (_, most) in ranges.items() if base[name] < most)
        yield self._sizes
        yield from (corner | held for held in regions for corner in (base, largest))
        yield base | {name: least for name, (least, _) in ranges.items()}
        yield from (largest | {name: least} for name, (least, _) in ranges.items())

    def _blame(self, imported: Imported, template: Template, base: dict[str, int], sizes: Sizes) -> Exception:
        moved = [name for name in base if sizes[name] != base[name]]
        alone = [name for name in moved if not self._agrees(imported, template, base | {name: sizes[name]})]
        if ones := [name for name in alone or moved if sizes[name] == 1]:
            return _NotAtOneError(ones)
        return _CannotVaryError(alone or moved[-1:] or [*base])

    def _agrees(self, imported: Imported, template: Template, sizes: Sizes) -> bool:
        other = self._translation(sizes)
        return (
            other is not None
            and _convention(other) == _convention(imported)
            and fingerprint(other.network) == fingerprint(template.write(sizes))
        )

    def _translation(self, sizes: Sizes) -> Imported | None:
        key = tuple(sizes[name] for name in self._sizes)
        if key not in self._translations:
            try:
                self._translations[key] = self._family.translate(sizes)
            except ModelError:
                self._translations[key] = None
        return self._translations[key]


def _convention(imported: Imported) -> object:
    """What a call depends on beside the network, such as a size that the model returns as a number."""
    results = imported.rebuild and repr(imported.rebuild([None] * len(imported.network.outputs)))
    return imported.input_orders, imported.output_orders, results
