"""A class hierarchy or knowledge graph: each class's parents, and the number of links between any two."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from outsample.data import knowledge, labels
from outsample.data.knowledge import loose
from outsample.data.samples import Samples
from outsample.errors import InputError, listing

_UPWARD = re.compile(
    r"is|isan?|(isa?)?(subclass|subtype|subcategory|type|kind|instance|child|member|hyponym)of|subclass|type|"
    r"(has)?(parent|hypernym|superclass|broader)|belongsto"
)
_DOWNWARD = re.compile(r"(is)?(parent|superclass|hypernym)of|has(subclass|member)|(has)?(child|hyponym|narrower)")
_APART = re.compile(r"(is)?not(?!ab|e).*|antonym|(distinct|different)from|disjointwith|excludes|oppositeof")
_HEADINGS = {
    "subject": ("subject", "head", "source", "child", "class", "label"),
    "relation": ("relation", "relationship", "predicate"),
    "object": ("object", "tail", "target", "parent"),
}


class Link(NamedTuple):
    child: str
    parent: str
    upward: bool = True  # or else the two are merely related


class Hierarchy:
    """Names that it does not know have no parents, and no distance."""

    def __init__(self, links: Sequence[Link], shown: dict[str, str]) -> None:
        """The links join keys, and `shown` spells them."""
        self._links, self._shown = links, shown
        self._nodes = {name: node for node, name in enumerate(dict.fromkeys(n for link in links for n in link[:2]))}
        self._parents: dict[str, list[str]] = {}
        for link in dict.fromkeys(link for link in links if link.upward):
            self._parents.setdefault(link.child, []).append(link.parent)

    def knows(self, names: Sequence[str]) -> np.ndarray:
        return np.array([loose(name) in self._nodes for name in names], bool)

    def parents(self, name: str) -> list[str]:
        return [self._shown[parent] for parent in self._parents.get(loose(name), ())]

    def siblings(self, names: Sequence[str]) -> np.ndarray:
        """Names × names: whether two different ones share a parent."""
        parents = [self._parents.get(loose(name), []) for name in names]
        places = {parent: place for place, parent in enumerate({parent for some in parents for parent in some})}
        under = np.zeros((len(names), len(places)), np.float32)
        for row, some in enumerate(parents):
            under[row, [places[parent] for parent in some]] = 1
        return (under @ under.T > 0) & ~np.eye(len(names), dtype=bool)

    def steps(self, names: Sequence[str]) -> np.ndarray:
        """Names × names, all known: the links on the shortest way. Separate trees meet in a root above them all."""
        from scipy import sparse
        from scipy.sparse import csgraph

        root, nodes = len(self._nodes), [self._nodes[loose(name)] for name in names]
        tops = {parent for some in self._parents.values() for parent in some} - self._parents.keys()
        ends = [(self._nodes[link.child], self._nodes[link.parent]) for link in self._links]
        ends += [(self._nodes[top], root) for top in tops]
        graph = sparse.csr_array((np.ones(len(ends)), np.array(ends, np.int32).T), (root + 1, root + 1))
        found = np.array([csgraph.dijkstra(graph, False, node, unweighted=True)[nodes] for node in nodes])
        return np.where(np.isfinite(found), found, found[np.isfinite(found)].max() + 1)


def read_hierarchy(given: Any, samples: Samples) -> Hierarchy:
    names = knowledge.hierarchy_columns(given, samples.table)
    found = _from_columns(names, samples) if names else _from_records(knowledge.records(given, "--hierarchy"), samples)
    classes = samples.targets.classes
    if found.knows(classes).sum() < min(3, len(classes)):
        lacking = [name for name, known in zip(classes, found.knows(classes), strict=True) if not known]
        raise InputError(f"--hierarchy does not name the classes {listing(lacking)}. Spell them as the labels do.")
    return found


def _from_columns(names: list[str], samples: Samples) -> Hierarchy:
    """Each column is a level. The one with the most values is the nearest to the classes."""
    if files := [name for name in names if name not in samples.table.frame]:
        raise InputError(f"--hierarchy needs a column of names, and {listing(files)} holds files.")
    levels = [(name, *labels.encode(knowledge.spelled(samples, name).map(labels.spelling))) for name in names]
    levels.sort(key=lambda level: -len(level[2]))
    classes, y = samples.targets.classes, samples.targets.y
    links, shown, tips = [], {}, [loose(name) for name in classes]
    for name, codes, values in levels:
        pairs = np.unique(np.column_stack([y, codes])[codes >= 0], axis=0)
        if len(torn := np.flatnonzero(np.bincount(pairs[:, 0]) > 1)):
            raise InputError(
                f"The class {classes[torn[0]]!r} has several values of {name!r}: "
                f"{listing(values[code] for code in pairs[pairs[:, 0] == torn[0], 1])}. Give each class one parent, "
                "or pass the column as --concepts."
            )
        for code, value in pairs:
            # A parent may bear the name of a class, and is another node.
            parent = f"{name}\n{values[value]}"
            links.append(Link(tips[code], parent))
            shown[parent], tips[code] = values[value], parent
    return Hierarchy(links, shown)


def _from_records(records: list[tuple[str, list[str]]], samples: Samples) -> Hierarchy:
    rows = _triples(records)
    # Of `rdfs:subClassOf` or `/r/IsA`, the last part counts.
    kinds = [re.sub(r"[^a-z]", "", re.split(r"[:/#]", relation.casefold())[-1]) for _, relation, _ in rows]
    classes = {loose(name) for name in samples.targets.classes}
    # A sole relation that leads from the classes to other things can only mean "is a".
    sole = len(set(kinds)) == 1 and not classes & {loose(thing) for *_, thing in rows}
    links, shown = [], dict[str, str]()
    for (subject, _, thing), kind in zip(rows, kinds, strict=True):
        shown |= {loose(subject): subject, loose(thing): thing}
        if _DOWNWARD.fullmatch(kind):
            links.append(Link(loose(thing), loose(subject)))
        elif not _APART.fullmatch(kind):
            links.append(Link(loose(subject), loose(thing), sole or bool(_UPWARD.fullmatch(kind))))
    if _two_lists([link for link in links if link.upward], classes):
        shown |= {f"\n{key}": name for key, name in shown.items()}
        links = [link._replace(parent=f"\n{link.parent}") if link.upward else link for link in links]
    return Hierarchy([link for link in links if link.child != link.parent], shown)


def _two_lists(links: list[Link], classes: set[str]) -> bool:
    """Whether a parent that bears a class's name is another thing, as in {0: 0, 1: 0, 2: 1} or {"fish": "fish"}."""
    children, parents = {link.child for link in links}, {link.parent for link in links}
    numbered = all(name.isdigit() for name in children | parents)
    endless = parents <= children or any(link.child == link.parent for link in links)
    return bool(parents & classes) and (numbered or (endless and children <= classes))


def _triples(records: list[tuple[str, list[str]]]) -> list[list[str]]:
    first = [cell.casefold() for cell in records[0][1]] if records else []
    places = [next((at for at, cell in enumerate(first) if cell in names), None) for names in _HEADINGS.values()]
    headed = places[0] is not None and places[2] is not None and (places[1] is not None or len(first) == 2)
    found = []
    for place, row in records[headed:]:
        if headed and len(row) == len(first):
            row = [row[at] for at in places if at is not None]
        elif headed:
            row = []
        if len(row) not in (2, 3) or not all(row):
            raise InputError(f"{place} is no link. Write subject, relation, object; or child, parent.")
        found.append(row if len(row) == 3 else [row[0], "is a", row[1]])
    return found
