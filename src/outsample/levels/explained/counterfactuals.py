"""`counterfactual`: for a table's rows, the smallest change that flips the prediction."""

import numpy as np
import pandas as pd

from outsample import progress
from outsample.data import columns
from outsample.data.parts.tables import Cells, short
from outsample.errors import listing
from outsample.exhibits import Example, Gallery, number
from outsample.learn import explained
from outsample.learn.flips import Search
from outsample.levels.explained.subject import Subject
from outsample.results import Result
from outsample.stats import intervals

NAME, TABLE = "counterfactual", "counterfactuals.csv"
MOST_OBSERVED = 20_000


def needs(subject: Subject) -> str | None:
    if subject.kind is not Cells:
        return "It changes the cells of a table, and these inputs are no table."
    if explained.is_stored(subject.model):
        return "Stored results cannot be computed again for changed inputs. Pass the model itself as `--model`."
    if subject.samples.targets.task != "classification":
        return "It needs one class for each row, so that a prediction can flip."
    return None if set(subject.columns) - set(_fixed(subject)) else "`--fixed` leaves no column to change."


def _fixed(subject: Subject) -> list[str]:
    given = subject.study.options["fixed"]
    return columns.require(given, subject.samples.table.order) if given else []


def run(subject: Subject) -> Result:
    result, name, fixed, gives = Result(NAME, "scopes"), subject.model.name, _fixed(subject), subject.explained().gives
    sizes, strips, lines = [], [], []
    with progress.task("Looking for changes that flip", len(subject.rows)) as advance:
        for row in subject.rows:
            cells = Cells(subject.setting(row.fold), row.position)
            flip = Search(subject.explained(row.fold), cells, cells.setting.usual[:MOST_OBSERVED], fixed).run()
            sizes.append(len(flip.sources) if flip else 0)
            before = row.targets[0].name
            if flip:
                after = subject.class_name(flip.predicted)
                changes = [(column, cells.cell(column), cells.cell(column, at)) for column, at in flip.sources.items()]
                lines += [(row.id, *change, before, after) for change in changes]
                text = "; ".join(f"{column}: {short(old)} → {short(new)}" for column, old, new in changes)
                outcome = f"{before} → {after}" + f" ({gives} {number(flip.support)})" * (gives != "vote")
            else:
                text, outcome = "No change was found.", f"stays {before}"
            strips.append((outcome, [Example(row.id, text=text)]))
            advance(1)
    counts, units = np.array(sizes), subject.units
    found = np.flatnonzero(counts)
    result.measure("flipped", intervals.share(counts > 0, units), len(counts), model=name)
    said = f"A change that flips the prediction was found for {len(found):,} of the {len(counts):,} explained rows"
    if len(found):
        size = intervals.mean(counts[found], units.take(found)).estimate(1)
        result.measure("columns_to_flip", size, len(found), model=name)
        commonest = pd.Series([line[1] for line in lines]).value_counts().index[:1]
        said += f"; for {np.sum(counts == 1):,}, one column is enough. {listing(commonest)} changes most often"
    result.summary.append(f"{said}.")
    result.exhibits.append(Gallery("The smallest change that was found", strips))
    table = pd.DataFrame(lines, columns=["id", "column", "from", "to", "prediction", "new_prediction"])
    result.files[TABLE] = table.drop(columns=["from", "to"]) if subject.study.options["no_examples"] else table
    result.notes.append(
        "Smallest means the fewest columns, and then the fewest rows passed in each column's order. Every new value "
        "occurs in the data, and the model has confirmed each flip. A change of several columns comes from a search, "
        "so a smaller one may exist. It says what the model would do, not what would happen."
        + f" Held fixed: {listing(fixed, 20)}."
        * bool(fixed)
    )
    return result
