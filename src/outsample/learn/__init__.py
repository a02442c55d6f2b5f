"""From a model to predictions: its own head matched to the labels, or a learner fitted on the training rows."""
