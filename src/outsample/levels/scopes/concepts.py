"""`concepts`: whether the model agrees with what the user knows: a hierarchy, concept columns, and rules."""

from outsample.levels.check import Check
from outsample.levels.scopes import concept_columns, hierarchy, rules
from outsample.results import Result
from outsample.study import Study

PARTS = {"hierarchy": hierarchy, "concepts": concept_columns, "rules": rules}


def _obstacles(study: Study) -> dict[str, str | None]:
    return {option: part.needs(study) for option, part in PARTS.items() if study.options.get(option) is not None}


def needs(study: Study) -> str | None:
    if not (obstacles := _obstacles(study)):
        return "It needs something that you know: `--hierarchy COLUMN`, `--concepts a,b` or `--rules FILE`."
    reasons = [reason for reason in obstacles.values() if reason]
    # Where the check was asked for by name, no gate may pass because a part of it was left out.
    whole = "concepts" in study.options.get("named", ())
    return reasons[0] if len(reasons) == len(obstacles) or (reasons and whole) else None


def run(study: Study) -> Result:
    result = Result("concepts")
    for option, reason in _obstacles(study).items():
        if reason:
            result.find("unused-knowledge", "info", f"`--{option}` is not used. {reason}", option=option)
        else:
            PARTS[option].describe(study, result)
    return result


CHECK = Check("concepts", "scopes", needs, run)
