"""Part of the `unseen` check: the curves over layers, and what each layer sees."""

import numpy as np

from outsample.engine.views import View
from outsample.exhibits import Cell, Cloud, Curves, Estimate, Exhibit, Gallery, Table, Tabs
from outsample.levels.tasks.separability import Sides, best_by_knn
from outsample.stats import projection
from outsample.stats.separation import Best
from outsample.study import Study

PICTURED_CLASSES, PICTURED_ROWS, NEAREST = 10, 60, 10


def curves(sides: Sides, best: Best[str], references: list[tuple[str, float]]) -> list[Exhibit]:
    names = list(sides[0][1])

    def series(metric: str) -> list[tuple[str, list[Estimate]]]:
        return [
            (f"{classes.role} classes", [getattr(scores, metric) for scores in layers.values()])
            for classes, layers in sides
        ]

    columns = ["Layer", *(f"{metric} {classes.role}" for classes, _ in sides for metric in ("NMI", "AMI", "kNN"))]
    rows: list[list[Cell]] = [
        [name, *(getattr(layers[name], metric).value for _, layers in sides for metric in ("nmi", "ami", "knn"))]
        for name in names
    ]
    return [
        Curves(
            "Do clusters follow the classes?", "layer", "NMI", names, series("nmi"), references,
            [("g", names.index(best.layer))], caption="Bands are 95% intervals that take the clusters as given.",
        ),
        Curves(
            "Are neighbours of the same class?", "layer", "kNN share", names, series("knn"),
            marks=[("best", names.index(best_by_knn(sides[0][1])))],
            caption="The same-class share of each row's k nearest other rows, where k is its class's size less one.",
        ),
        Table("Every layer", columns, rows, folded=True),
    ]  # fmt: skip


def pictures(study: Study, view: View, sides: Sides, best: Best[str]) -> Tabs:
    """The paper's figure 3, for every layer: the unseen classes, and seen ones as far as colours allow."""
    shown = [
        (f"{name} ({classes.role})", classes.rows[classes.labels == code])
        for classes, _ in sides
        for code, name in enumerate(classes.names[:PICTURED_CLASSES])
    ][:PICTURED_CLASSES]
    titles, rows = [title for title, _ in shown], np.concatenate([rows for _, rows in shown])
    labels = np.repeat(np.arange(len(shown)), [len(rows) for _, rows in shown])
    drawn = [study.sample(np.flatnonzero(labels == code), PICTURED_ROWS) for code in range(len(shown))]
    clouds, nearest = {}, {}
    for layer in view.model.card.layers:
        x = view.embeddings(layer, rows)
        plane = projection.plane(x, study.seed).round(4)
        clouds[layer] = [(title, plane[part].tolist()) for title, part in zip(titles, drawn, strict=True)]
        nearest[layer] = [rows[part] for part in projection.nearest_to_centres(x, labels, NEAREST)]
    needed = np.unique(np.concatenate([part for parts in nearest.values() for part in parts]))
    pictured = study.samples.inputs.kind != "table"
    examples = dict(zip(needed, study.samples.examples(needed), strict=True)) if pictured else {}
    tabs = []
    for layer, cloud in clouds.items():
        exhibits: list[Exhibit] = [Cloud("First two principal components", cloud)]
        if pictured:
            strips = [
                (title, [examples[row] for row in part]) for title, part in zip(titles, nearest[layer], strict=True)
            ]
            exhibits.append(Gallery("Nearest to each class's centre", strips, keyed=True))
        tabs.append((layer, exhibits))
    return Tabs("What each layer sees", tabs, view.model.card.layers.index(best.layer))
