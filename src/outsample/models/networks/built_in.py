"""The networks that `--model` can name with nothing to download. Importing this does not import torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from outsample.data.graphs.kind import DEEP_SETS, MESSAGE_PASSING
from outsample.models.networks.adapter import Source

if TYPE_CHECKING:
    from outsample.models.networks.loaded import Loaded

KINDS = {DEEP_SETS: ("set", "graph"), MESSAGE_PASSING: ("graph",)}


def source(name: str, trust_pickle: bool, file: Path | None) -> Source:
    def load(kind: str, example: Any) -> "Loaded":
        from outsample.models.networks import graph_networks, weights

        loaded = graph_networks.build(example, with_edges=name == MESSAGE_PASSING)
        if file:
            weights.load_into(loaded.module, weights.read(file, trust_pickle=trust_pickle), resize=False)
        return loaded

    return Source(load, kinds=dict.fromkeys(KINDS[name], ()))
