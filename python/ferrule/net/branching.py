"""Joins networks for different sizes into one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ferrule.net.attributes import Elements
from ferrule.net.deferred import Deferred, are_equal
from ferrule.net.dtype import Array, DType
from ferrule.net.failures import FAILURES
from ferrule.net.function import CONSTANT_PREFIX, Content, content_of
from ferrule.net.network import Network, Port
from ferrule.net.shapes import require
from ferrule.net.statement import Branch, Statement

MOST_BRANCHES = 8


def branches(networks: Sequence[Network]) -> Network:
    """The first that serves the sizes of a run computes it. They share weights and states by name."""
    if len(networks) == 1:
        return networks[0]
    count = sum(len(network.branches) for network in networks)
    require(1 <= count <= MOST_BRANCHES, f"a model may have 1 to {MOST_BRANCHES} branches, got {count}")
    for name in {port.name for network in networks for port in network.outputs} & FAILURES.keys():
        networks = [_with_failure(network, name) for network in networks]
    first, store = networks[0], _Store()
    joined, optional = list[Branch](), set[str]()
    for network in networks:
        _check_alike(first, network)
        names = {port.name: store.add(port, network.weights[port.name]) for port in network.weight_ports}
        optional.update(names[name] for name in network.optional_weights)
        for branch in network.branches:
            statements = [_renamed(statement, names) for statement in branch.body.statements]
            joined.append(replace(branch, body=replace(branch.body, statements=statements)))
    return replace(
        first,
        weight_ports=tuple(store.ports.values()),
        weights=store.arrays,
        optional_weights=frozenset(optional),
        branches=tuple(joined),
    )


class _Store:
    """The weights of all branches. Constants are numbered anew, with one name for all that are equal."""

    def __init__(self) -> None:
        self.ports: dict[str, Port] = {}
        self.arrays: dict[str, Array | Deferred] = {}
        self._constants: dict[Content, str] = {}

    def add(self, port: Port, array: Array | Deferred) -> str:
        name = port.name
        if name.startswith(CONSTANT_PREFIX):
            content = content_of(port.dtype.encode(array), port.dtype)
            name = self._constants.setdefault(content, f"{CONSTANT_PREFIX}{len(self.ports)}")
        elif name in self.ports:
            is_same = self.ports[name] == port and are_equal(self.arrays[name], array)
            require(is_same, f"the branches have different weights named '{name}'")
        self.ports.setdefault(name, replace(port, name=name))
        self.arrays.setdefault(name, array)
        return name


def _with_failure(network: Network, name: str) -> Network:
    """A network that cannot fail still needs the output, if another branch has it."""
    if network.outputs[-1].name == name:
        return network

    def passing(branch: Branch) -> Branch:
        body, count = branch.body, len(network.outputs)
        fails = replace(body.yielded[0], name="%fails", shape=(), dtype=DType.i1)
        never = Statement(
            "constant", [], {"value": Elements.of(DType.i1.encode(False), DType.i1)}, [fails], ""
        )
        yielded = [*body.yielded[:count], fails, *body.yielded[count:]]
        return Branch(
            replace(branch.signature, outputs=[*branch.signature.outputs, name]),
            replace(body, statements=[*body.statements, never], yielded=yielded),
        )

    outputs = (*network.outputs, Port(name, (), DType.i1))
    return replace(network, outputs=outputs, branches=tuple(map(passing, network.branches)))


def _renamed(statement: Statement, names: Mapping[str, str]) -> Statement:
    if statement.op != "weight":
        return statement
    return replace(statement, attributes={"name": names[str(statement.attributes["name"])]})


def _check_alike(a: Network, b: Network) -> None:
    def inputs(network: Network) -> object:
        return list(network.branches[0].signature.inputs.items()), [port.dtype for port in network.inputs]

    def outputs(network: Network) -> object:
        return [(port.name, port.dtype, len(port.shape)) for port in network.outputs]

    require(a.dimensions.keys() == b.dimensions.keys(), "the branches have different dimensions")
    require(inputs(a) == inputs(b), "the branches have different inputs")
    require(outputs(a) == outputs(b), "the outputs of the branches differ in number, element type or rank")
