from __future__ import annotations
from . import csr
from . import partition
from . import sampling
from . import gather
from . import peers
from . import blocks
from . import dense
from . import convolve
from . import communities
from . import ablation

__all__: list[str] = [
    "ablation",
    "blocks",
    "communities",
    "convolve",
    "csr",
    "dense",
    "gather",
    "partition",
    "peers",
    "sampling",
]
