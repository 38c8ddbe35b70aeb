"""CVnet's dense stager, with the layers of the authors' release (github.com/Fulin-ortho/QCVM)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from cvmlib.anatomy.measurements import MEASUREMENTS

STAGER_WIDTHS = (256, 1024, 512, 128)


def build_stager_network(classes: int = 6, widths: Sequence[int] = STAGER_WIDTHS) -> nn.Sequential:
    """Build the network from measurements (cases, 7), through `widths`, to (cases, classes)."""
    layers = nn.Sequential()
    for in_features, out_features in pairwise((len(MEASUREMENTS), *widths)):
        layers.extend([nn.Linear(in_features, out_features), nn.LayerNorm(out_features)])
        layers.extend([nn.Dropout(0.5), nn.LeakyReLU()])
    return layers.append(nn.Linear(widths[-1], classes))
