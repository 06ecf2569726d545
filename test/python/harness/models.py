"""Small models for the tests of the driver and the runtime."""

from harness.program import Program


def negation(*shape, **options):
    """y = -x, which shows exactly what was read."""
    p = Program()
    return p.output(y=p.neg(p.input(*shape, name="sample", **options)))


def dense_layer():
    p = Program()
    x = p.input(3, 37, name="sample")
    return p.output(y=p.linear(x, p.weight(19, 37, name="fc.weight"), p.weight(19, name="fc.bias")))


def network(seed=0, **replaced):
    """Several launches, with folded and packed weights and a workspace. Tensors can be replaced by name."""
    p = Program(seed=seed)

    def weight(name, *shape, **options):
        return p.weight(*shape, of=replaced.get(name), name=name, **options)

    x = p.input(2, 24, 8, of=replaced.get("x"), name="x")
    y = p.conv(x, weight("first", 32, 24, 3), padding=[1])
    y = p.relu(p.batch_norm(y, mean=weight("mean", 32), variance=weight("variance", 32, within=(0.5, 2))))
    y = p.mish(p.group_norm(p.conv(y, weight("second", 64, 32, 5), padding=[2]), groups=4))
    return p.output(y=p.softmax(p.matmul(y, y, transpose_rhs=True), axes=[-1]))


def too_large_for_any_gpu():
    """The text of a model with small ports, whose workspace holds 256 tensors of 4 GiB at once."""
    lines = [
        "!v = tensor<32768xf32>\n!column = tensor<32768x1xf32>\n!m = tensor<32768x32768xf32>",
        "func.func @main(%x: !v) -> !v {",
        "%column = net.reshape %x : (!v) -> !column",
        "%down0 = net.mul %x, %column : (!v, !column) -> !m",
        *(f"%down{i + 1} = net.softmax %down{i} axes [1] : (!m) -> !m" for i in range(256)),
        "%up256 = net.softmax %down256 axes [1] : (!m) -> !m",
    ]
    for i in range(256, 0, -1):
        lines.append(f"%sum{i} = net.add %up{i}, %down{i} : (!m, !m) -> !m")
        lines.append(f"%up{i - 1} = net.softmax %sum{i} axes [1] : (!m) -> !m")
    return "\n".join([*lines, "%y = net.reduce max %up0 axes [1] : (!m) -> !v", "return %y : !v }"])
