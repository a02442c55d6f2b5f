import re

import numpy as np
import pytest

from outsample.exhibits import Cloud, Curves, Estimate, Gallery, Intervals, Points, Table, Tabs
from outsample.report import Report, axes, charts
from outsample.results import Result

NAN = Estimate(np.nan, np.nan, np.nan)


def page_of(*exhibits):
    return Report("audit", "", {}, {}, [], results=[Result("score", "samples", exhibits=list(exhibits))]).to_html()


@pytest.mark.parametrize(
    "values", [[0.02, 0.71], [1, 1], [0, 0], [-3.2, -0.1], [1e-7, 3e-7], [5, 2e9], [0.9991, 0.9993]]
)
def test_a_scale_holds_its_values_and_its_ticks_differ(values):
    scale = axes.linear(values)
    assert all(0 <= scale(value) <= 100 for value in values)
    assert 2 <= len({tick.label for tick in scale.ticks}) == len(scale.ticks) <= 8


def test_epochs_get_whole_ticks():
    assert [tick.label for tick in axes.linear([1, 3], whole=True).ticks] == ["1", "2", "3"]


def test_a_log_axis_spaces_powers_evenly():
    positions, ticks = axes.logarithmic([1, 100, 10_000])
    assert positions == [0, 50, 100]
    assert [tick.label for tick in ticks] == ["1", "10", "100", "1k", "10k"]


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (
            ["stem", "net.stages.0.layers.0", "net.stages.0.layers.1", "net.stages.1.layers.0"],
            ["stem", "0.0", "0.1", "1.0"],
        ),
        (["backbone.stem", "backbone.neck", "backbone.norm", "pooled"], ["stem", "neck", "norm", "pooled"]),
        (["layer1.0", "layer1.1", "layer2.0"], None),
        (["backbone.stem", "backbone.neck", "backbone.norm", "norm"], None),
    ],
)
def test_names_lose_what_they_share_and_stay_distinct(names, short):
    assert axes.shorten(names)[0] == (short or names)


def test_an_undefined_figure_breaks_the_line():
    series = [Estimate(0), Estimate(1), NAN, Estimate(1), Estimate(0)]
    (line,) = charts.curves(Curves("", "", "", range(5), [("a", series)])).lines
    assert line.path == "M0 0L25 100M75 100L100 0"


def test_empty_and_undefined_exhibits_draw_without_nan():
    html = page_of(
        Table("", ["a", "b"], [[np.int64(1200), NAN], [None, np.float32(0.5)]]),
        Intervals("", "", []),
        Intervals("", "", [("a", NAN), ("b", Estimate(0.5, -np.inf, 1))], [("chance", np.nan)]),
        Curves("", "", "", [], []),
        Curves("", "", "", [0], [("a", [NAN])], log_x=True),
        Curves("", "", "", [0, 1], [("a", [Estimate(1), Estimate(1)])], log_x=True),
        Points("", "", "", [("a", NAN, NAN)]),
        Cloud("", [("a", []), ("b", [(1, 1), (np.nan, 0)])]),
        Cloud("", []),
        Gallery("", []),
        Tabs("", []),
    )
    assert ">1,200<" in html
    assert not re.search(r"\bnan\b|inf%", html)


def test_each_picture_is_embedded_once(audit):
    html = audit.to_html()
    assert html.count("data:image/jpeg") == 110
    assert html.count('<i class="p') > 1800


def test_the_table_of_figures_is_capped_and_marks_those_that_peek(audit):
    for step in range(1000):
        audit.results[1].measure("loss", 0.5, 10, step=step)
    html = audit.to_html()
    assert html.count("<tr>") < 420
    assert "g (peeks)" in html and "the first 400 of 1,024" in html
