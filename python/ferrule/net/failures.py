"""The boolean outputs by which a run says that it failed. A network has at most one, as its last."""

OVERRUN, WRONG_SIZE = "$overrun", "$wrong_size"

FAILURES = {
    OVERRUN: (
        "with these inputs a write to a cache or a state is out of range, or a Slice overruns its axis, "
        "where ONNX would shorten it, but compiled shapes are fixed; keep its start within the axis, or pad "
        "the tensor"
    ),
    WRONG_SIZE: (
        "with these inputs a size or a number that depends on the data is one that PyTorch rejects: "
        "an index for a write to a state or an updated input is out of range, as in a full cache, selections "
        "that meet differ in size, one has too few elements for an index, a maximum, a minimum or a topk, or "
        "a number breaks a condition, such as that of a torch._check"
    ),
}
