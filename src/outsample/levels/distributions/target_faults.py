"""The part of the `shift` check that needs no model: columns, classes and files that are not as in the source."""

from scipy import special

from outsample.data.schema import Change
from outsample.errors import listing
from outsample.results import Result, Severity
from outsample.stats import two_sample
from outsample.study import Study

NOTABLE_SHARE = 0.02  # of the target's rows, beyond the source's own rate

_SAID = {
    "lost": ("is absent", "Restore it, or retrain without it."),
    "retyped": ("has another type than in the source", "Mend whatever writes it."),
    "categories": ("has categories that the source lacks", "Map them to known ones, or retrain with them."),
    "missing": (
        "is empty, which is more often than in the source",
        "A model that refuses empty cells is given the source's typical value. Mend whatever fills it.",
    ),
}


def describe(study: Study, result: Result) -> None:
    assert study.target
    target = study.target
    for change in target.changes:
        if severity := _severity(study, change):
            what, advice = _SAID[change.kind]
            filled = "Those cells are scored as missing, or as the source's typical value. "
            message = (
                f"In {change.rows.sum():,} of the target's {len(change.rows):,} rows, column {change.column!r} {what}. "
                f"{filled * (change.kind in ('lost', 'retyped'))}{advice}"
            )
            where = {"column": change.column, "change": change.kind}
            result.measure("changed_share", change.rows.mean(), len(change.rows), oracle=False, **where)
            result.find("schema-change", severity, message, examples=change.values, **where)
    if count := int(target.unknown.sum()):
        result.measure("unknown_class_share", target.unknown.mean(), len(target.unknown))
        message = (
            f"{count:,} of the target's {len(target.unknown):,} rows have a class that the source lacks "
            f"({listing(target.unknown_classes, 5)}). The measured score leaves that class out, and so flatters the "
            "model: mend the spelling, or retrain with it."
        )
        result.find("unknown-classes", "warning" if target.unknown.mean() > NOTABLE_SHARE else "info", message)
    if count := len(target.unreadable):
        message = f"{count:,} of the target's inputs are empty or unreadable, and are left out. Mend or remove them."
        result.find("unreadable", "warning", message, examples=map(str, target.unreadable[:10]), split="target")


def _severity(study: Study, change: Change) -> Severity | None:
    assert study.target
    if change.kind == "lost":
        return "error"
    share = float(change.rows.mean())
    if change.kind == "retyped":
        return "error" if share > 0.5 else "warning"
    # Empty cells and new values come by chance too, and all the rows of a group may share one.
    sizes = [two_sample.count(samples.units) for samples in (study.samples, study.target.samples)]
    level = study.alpha / (4 * len(study.samples.inputs.columns))
    usual = special.betaincinv(change.usual * sizes[0] + 1, max((1 - change.usual) * sizes[0], 1e-9), 1 - level)
    least = special.betaincinv(share * sizes[1], (1 - share) * sizes[1] + 1, level)
    if share > change.usual + NOTABLE_SHARE and least > usual:
        return "warning"
    return "info" if not change.usual else None
