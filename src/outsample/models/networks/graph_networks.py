"""The built-in networks for sets and graphs. Neither can depend on the order of the items, nodes or edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outsample.data.graphs.graph import Graph
from outsample.models.base import Item
from outsample.models.networks.graph_feeds import GraphFeed
from outsample.models.networks.loaded import Loaded
from outsample.models.networks.taps import masked_mean

WIDTH, DEPTH, EMBEDDING = 64, 3, 128


@dataclass(frozen=True)
class Padded(GraphFeed):
    """Edges are a padded list, since a matrix of them would grow with the square of the nodes."""

    with_edges: bool
    description = "none"

    def __call__(self, decoded: Any) -> Item:
        graph = self.graph(decoded)
        item = {"x": graph.nodes, "mask": np.ones(len(graph.nodes), bool)}
        if not self.with_edges:
            return item
        # The first feature is 1 for an edge, and so 0 for padding.
        values = np.pad(graph.edge_values, ((0, 0), (1, 0)), constant_values=1)
        return item | {"edges": np.ascontiguousarray(graph.edges.T), "edge_values": values}


def _perceptron(width: int) -> nn.Module:
    # Layer norm, since a batch norm would have to be told of the padding, and does nothing until it is trained.
    return nn.Sequential(nn.Linear(width, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))


class ItemBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.update = _perceptron(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.update(x)


class MessageBlock(nn.Module):
    """Each node takes the sum of its neighbours' messages, as in GIN (Xu et al., 2019)."""

    def __init__(self, edge_features: int) -> None:
        super().__init__()
        self.edge, self.update = nn.Linear(1 + edge_features, WIDTH), _perceptron(2 * WIDTH)

    def forward(self, x: Tensor, source: Tensor, target: Tensor, values: Tensor) -> Tensor:
        nodes = x.flatten(0, 1)
        messages = torch.relu(nodes.index_select(0, source) + self.edge(values))
        received = torch.zeros_like(nodes).index_add(0, target, messages.to(nodes.dtype))
        return x + self.update(torch.cat([x, received.view_as(x)], -1))


class Readout(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(3 * WIDTH, EMBEDDING)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        mean, most = masked_mean(x, mask), x.masked_fill(~mask[..., None], -torch.inf).amax(1)
        # The sum is what counts things. It is compressed, or a large set would swamp the rest.
        total = torch.asinh(mean * mask.sum(1, keepdim=True))
        return nn.functional.gelu(self.mix(torch.cat([mean, most, total], -1)))


class DeepSets(nn.Module):
    """Zaheer et al., 2017: the same network for each item, then a function of their sum."""

    num_classes = 0  # it ends in an embedding, and `train` adds a head

    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, WIDTH)
        self.blocks = nn.ModuleList(ItemBlock() for _ in range(DEPTH))
        self.readout = Readout()

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.embed(torch.asinh(x))  # so that features of any size are of like size
        for block in self.blocks:
            x = block(x)
        return self.readout(x, mask)


class MessagePassing(nn.Module):
    num_classes = 0

    def __init__(self, features: int, edge_features: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, WIDTH)
        self.blocks = nn.ModuleList(MessageBlock(edge_features) for _ in range(DEPTH))
        self.readout = Readout()

    def forward(self, x: Tensor, mask: Tensor, edges: Tensor, edge_values: Tensor) -> Tensor:
        real = edge_values[..., 0] > 0
        source, target = (edges + x.shape[1] * torch.arange(len(x), device=x.device)[:, None, None])[real].unbind(1)
        x, values = self.embed(torch.asinh(x)), torch.asinh(edge_values[real])
        for block in self.blocks:
            x = block(x, source, target, values)
        return self.readout(x, mask)


def build(example: Graph | np.ndarray, *, with_edges: bool) -> Loaded:
    """With random weights, for rows like this one."""
    feed = Padded(*GraphFeed.widths(example), with_edges)
    module = MessagePassing(feed.features, feed.edge_features) if with_edges else DeepSets(feed.features)
    return Loaded(module, feed, blocks=(ItemBlock.__name__, MessageBlock.__name__))
