"""Feeding sets and graphs to the user's own module, in the form that the parameters of its `forward` ask for."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from outsample.data.graphs.graph import Graph
from outsample.errors import InputError, listing
from outsample.models.base import Item
from outsample.models.networks import batches
from outsample.models.networks.feeds import Feed, Own
from outsample.models.networks.loaded import Loaded

MASK = "_mask"  # by which layers are pooled, whether or not the module takes one
_PARTS = {
    "mask": ("mask", "node_mask", "attention_mask"),
    "padding": ("padding_mask", "key_padding_mask", "src_key_padding_mask"),
    "adjacency": ("adjacency", "adj", "a"),
    "edge_index": ("edge_index",),
    "edge_attr": ("edge_attr", "edge_features"),
    "batch": ("batch",),
}
_WHOLE = ("data", "batch", "graph")  # a lone parameter of such a name takes all the parts as one object
_SHORT, _LONGER_BY = 5, 6
_LARGEST_TRIED = 2048
_CONSPICUOUS = 1000.0


def as_graph(decoded: Graph | np.ndarray) -> Graph:
    return decoded if isinstance(decoded, Graph) else Graph.of_set(decoded)


@dataclass(frozen=True)
class GraphFeed(Feed):
    """What all feeds of sets and graphs share: the widths of the vectors, and made-up rows that have them."""

    features: int
    edge_features: int
    is_set: bool

    @staticmethod
    def widths(example: Graph | np.ndarray) -> tuple[int, int, bool]:
        return as_graph(example).nodes.shape[1], as_graph(example).edge_values.shape[1], not isinstance(example, Graph)

    def graph(self, decoded: Graph | np.ndarray) -> Graph:
        features, edge_features, _ = self.widths(decoded)
        if features != self.features or (edge_features != self.edge_features and as_graph(decoded).edges.size):
            raise InputError(
                f"The network takes vectors of {self.features} numbers and edges with {self.edge_features}, and some "
                f"rows have {features} and {edge_features}. Give all your data the same features."
            )
        graph = as_graph(decoded)
        return replace(graph, edge_features=graph.edge_values.reshape(graph.edges.shape[1], self.edge_features))

    def made_up(self) -> list[Any]:
        return [self.of_size(size) for size in (_SHORT, _SHORT + _LONGER_BY)]

    def of_size(self, size: int) -> Graph | np.ndarray:
        """A path. Its numbers are from 0 to 1, so that a module may take them for codes."""
        rng, path = np.random.default_rng(size), np.array([np.arange(size - 1), np.arange(1, size)])
        nodes, edges = rng.random((size, self.features), np.float32), np.hstack([path, path[::-1]])
        values = rng.random((edges.shape[1], self.edge_features), np.float32) if self.edge_features else None
        return nodes if self.is_set else Graph(nodes, edges, values)


@dataclass(frozen=True)
class Arguments(GraphFeed):
    names: Mapping[str, str]  # for each part that the module takes, its parameter
    least: int = _SHORT  # a size that the module runs on
    fixed: bool = False  # and the only one

    @property
    def joined(self) -> bool:
        """As in PyTorch Geometric, a batch is one large graph."""
        return "batch" in self.names

    @property
    def description(self) -> str:  # type: ignore[override]
        form = "joined" if self.joined else f"padded to {self.least}" if self.fixed else "stacked"
        return f"none; rows are {form}, and given as {', '.join(self.names.values())}"

    def made_up(self) -> list[Any]:
        return [self.of_size(self.least + more * (not self.fixed)) for more in (0, _LONGER_BY)]

    def __call__(self, decoded: Any) -> Item:
        graph = self.graph(decoded)
        count = len(graph.nodes)
        size = self.least if self.fixed else count
        if count > size:
            raise InputError(f"The network takes at most {size} items or nodes, and a row has {count}. Drop that row.")
        mask = np.arange(size) < count
        parts = {"x": np.pad(graph.nodes, ((0, size - count), (0, 0))), "mask": mask, "padding": ~mask}
        if self.joined:
            parts |= {"edge_index": graph.edges, "edge_attr": graph.edge_values, "batch": mask}
        for part, values in (("adjacency", np.float32(1)), ("edge_attr", graph.edge_values)):
            if part in self.names and part not in parts:
                parts[part] = np.zeros((size, size, *values.shape[1:]), np.float32)
                np.add.at(parts[part], tuple(graph.edges), values)
        return {MASK: mask} | {name: parts[part] for part, name in self.names.items()}

    @property
    def fill(self) -> Mapping[str, float]:  # type: ignore[override]
        # Zeros could pass unnoticed through a module with no mask. This cannot, so its rows are then run unpadded.
        told = self.joined or self.names.keys() & {"mask", "padding"}
        values = {"x": 0 if told else _CONSPICUOUS, "padding": 1, "edge_index": -1}
        return {self.names[part]: value for part, value in values.items() if part in self.names}


def _join(names: Mapping[str, str], _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A hook that makes one graph of a padded batch. Until then the batch can be cut into rows, as training needs."""
    parts = {part: (args[0] if args else kwargs)[name] for part, name in names.items()}
    mask = parts["batch"]
    parts |= {"x": parts["x"][mask], "batch": mask.nonzero()[:, 0]}
    if "edge_index" in parts:
        sizes, real = mask.sum(1), parts["edge_index"][:, 0] >= 0
        parts["edge_index"] = (parts["edge_index"] + (sizes.cumsum(0) - sizes)[:, None, None]).transpose(0, 1)[:, real]
        parts |= {"edge_attr": parts["edge_attr"][real]} if "edge_attr" in parts else {}
    if args:
        return (SimpleNamespace(**{"edge_attr": None} | parts, num_graphs=len(mask)),), {}
    return (), {name: parts[part] for part, name in names.items()}


def loaded(module: nn.Module, preprocessing: Any, example: Graph | np.ndarray) -> Loaded:
    widths = GraphFeed.widths(example)
    if preprocessing is not None:
        return Loaded(module, Own(preprocessing, Arguments(*widths, {}).made_up()))
    feed = Arguments(*widths, _names(module, *widths[1:]))
    if not feed.joined:
        return Loaded(module, _sized(module, feed))
    module.register_forward_pre_hook(partial(_join, feed.names), with_kwargs=True)
    return Loaded(module, feed)


def _names(module: nn.Module, edge_features: int, is_set: bool) -> dict[str, str]:
    parameters = [*inspect.signature(module.forward).parameters.values()]
    first, others = next(iter(parameters), None), parameters[1:]
    if first is None or first.kind not in (first.POSITIONAL_OR_KEYWORD, first.KEYWORD_ONLY):
        raise InputError(f"The forward() of {type(module).__name__} must name its parameters, as in (x, mask).")
    if first.name in _WHOLE and not others and not is_set:
        # Under other names than the parameter's, so that the module is given the whole mapping.
        return {part: f"data.{part}" for part in ("x", "edge_index", "batch", *["edge_attr"] * bool(edge_features))}
    names = {"x": first.name}
    for other in others:
        part = next((part for part, known in _PARTS.items() if other.name.casefold() in known), None)
        optional = other.default is not other.empty or other.kind in (other.VAR_KEYWORD, other.VAR_POSITIONAL)
        if part and (part != "edge_attr" or edge_features or not optional):
            names[part] = other.name
        elif not optional:
            raise InputError(
                f"The forward() of {type(module).__name__} needs {other.name!r}, which is none of "
                f"{listing(known[0] for known in _PARTS.values())}. Rename it, or give a (module, preprocessing) pair."
            )
    if "edge_index" in names and ("batch" not in names or "adjacency" in names):
        raise InputError(
            f"The forward() of {type(module).__name__} takes edge_index, so it must also take batch, which says to "
            "which graph each node belongs, and no adjacency."
        )
    return names


def _sized(module: nn.Module, feed: Arguments) -> Arguments:
    """A module that flattens its input runs on one size only, and nothing but trying tells which."""
    device = next(module.parameters(), torch.empty(0)).device

    def runs(size: int) -> bool:
        batch = batches.each(feed.collate([feed(feed.of_size(size))]), lambda x: x.to(device))
        try:
            with torch.inference_mode():
                batches.call(module, batch)
        except Exception:  # if no size runs, the error is met again, and reported, when the network is traced
            return False
        return True

    largest = _LARGEST_TRIED // (4 if feed.names.keys() & {"adjacency", "edge_attr"} else 1)
    least = next(filter(runs, [*range(_SHORT, largest + 1), *range(1, _SHORT)]), None)
    if least is None:
        return feed
    if runs(least + _LONGER_BY):
        return replace(feed, least=least)
    return replace(feed, least=next(size for size in range(least + _LONGER_BY, 0, -1) if runs(size)), fixed=True)
