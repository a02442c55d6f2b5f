"""Judging what `fit` made, on rows, domains and classes that took no part in the choice."""
