"""What a model says of the target."""

from outsample.data.target import load_target
from outsample.engine.views import View
from outsample.errors import InputError
from outsample.learn.scoring import Scoring
from outsample.stats.scores import Predictions
from outsample.study import Study


def on_target(study: Study, scoring: Scoring) -> tuple[View, Predictions]:
    """The view and the predictions for all its rows. Empty cells are filled only for a model that refuses them."""
    assert study.target
    view, predictor = study.target_view(scoring.view.model), scoring.predictors[0]
    try:
        return view, predictor.predict(view, view.samples.everything)
    except InputError:
        if not any(change.kind == "missing" and not change.usual for change in study.target.changes):
            raise
    filled = load_target(study.options["target"], study.samples, study.options, study.engine.cache, fill=True)
    view = study.view(view.model, filled.samples)
    return view, predictor.predict(view, view.samples.everything)
