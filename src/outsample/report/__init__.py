"""From a Report to JSON, the terminal, HTML and a run folder. Nothing here computes a figure or knows a check."""

from outsample.report.report import Report

__all__ = ["Report"]
