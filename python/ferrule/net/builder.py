"""All the ops together."""

from ferrule.net.attention import AttentionOps
from ferrule.net.custom import CustomOps
from ferrule.net.layers import LayerOps
from ferrule.net.rows import RowOps
from ferrule.net.training import TrainingOps


class Builder(AttentionOps, CustomOps, LayerOps, RowOps, TrainingOps):
    """Writes one model, with a method for each op and a keyword for each of its clauses.

    A method raises `ModelError` if its operands do not fit. An op that would change nothing may return
    its operand.

    Shapes may have extents of dynamic dimensions. Where operands fit at only some sizes, the function is
    restricted to those. Such an extent never broadcasts, even where it is 1.
    """
