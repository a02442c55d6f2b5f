"""`compare`: paired differences between two runs."""

from typing import Annotated, Any

from outsample.report import Report
from outsample.verbs import options as o


def compare(
    run_a: Annotated[Any, o.Help("The run folder to compare against, such as the model in use.", argument=True)],
    run_b: Annotated[Any, o.Help("The run folder of the candidate.", argument=True)],
    *,
    out: o.Out = None,
    model_a: Annotated[str | None, o.Help("Which model of RUN_A, if it has several.", "Model", "M")] = None,
    model_b: Annotated[str | None, o.Help("Which model of RUN_B, if it has several.", "Model", "M")] = None,
    metric: o.Metric = None,
    positive: o.Positive = None,
    fail_on: o.FailOn = None,
    no_examples: o.NoExamples = False,
) -> Report:
    """Find out whether run B is better or worse than run A, on the rows that both scored."""
    options = dict(locals())
    from outsample.verbs import comparing

    return comparing.run(options)
