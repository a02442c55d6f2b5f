import made
import numpy as np
import pandas as pd
import pytest

import outsample
from outsample.errors import InputError

LINEAR = "sklearn:LogisticRegression"


def audit(target, source=None, **options):
    return outsample.audit(
        made.table(1000) if source is None else source, LINEAR, target=target, only="drift", **options
    )


def starts(report):
    return {m.where.get("signal"): m.value for m in report.metrics if m.name == "drift_start"}


def message(report):
    return next(finding.message for finding in report.findings if finding.code == "drift")


def flipped(frame, start):
    return frame.assign(label=frame.label.mask(frame.index >= start, frame.label.map({"yes": "no", "no": "yes"})))


def test_a_shuffled_stream_of_fifty_windows_keeps_both_checks_to_the_budget():
    """With fewer than 60 labels nothing is refitted, which leaves time for many trials."""
    alarms = 0
    for seed in range(200):
        source, new = (made.table(n, seed + n).eval("p = 1 / (1 + exp(-2 * a))") for n in (100, 500))
        new["label"] = new.label.mask(new.index % 9 > 0)
        options = {"only": "shift,drift", "second_opinion": "none", "window": 10, "seed": seed}
        report = outsample.audit(source, "probabilities:p", target=new, **options)
        alarms += bool(made.found(report).warnings)
    assert alarms <= made.at_most(4 * 0.002, 200)  # shift, label-shift, accuracy-drop and drift


def test_a_change_in_the_inputs_is_placed_by_the_targets_own_row():
    new = made.table(1000, 1).drop(columns="label").assign(time=np.arange(1000))
    new.loc[620:, "c"] += 4
    assert starts(audit(new)) == pytest.approx({None: 620, "inputs": 620}, abs=2)
    assert starts(audit(new[::-1]))[None] == pytest.approx(999 - 620, abs=2)


def test_a_changed_rule_shows_in_late_labels_and_calls_for_recent_rows():
    new = flipped(made.table(3000, 1), 1000)
    new.loc[2900:, "label"] = None
    report = audit(new, window=100)
    assert starts(report) == pytest.approx({None: 1000, "errors": 1000}, abs=10)
    assert "more weight on recent rows" in message(report)
    assert len([m for m in report.metrics if m.name == "accuracy" and "window" in m.where]) == 29


def test_a_moved_offset_needs_only_a_new_threshold():
    new = made.table(3000, 1)
    new.loc[300:, "a"] += 1
    assert "only move the threshold" in message(audit(new))


def test_errors_that_fall_are_no_drift():
    new = made.table(2000, 1, noise=1.0)
    new.loc[1000:, "label"] = made.table(2000, 1, noise=0.0).label
    assert not made.found(audit(new)).warnings


def test_each_file_is_a_window_and_may_be_sorted_within(tmp_path):
    for day in range(1, 13):
        new = made.table(100, day).sort_values("a")
        new.assign(c=new.c + 3 * (day > 9)).to_csv(tmp_path / f"day-{day}.csv", index=False)
    report = audit(str(tmp_path / "day-*.csv"))
    assert [m.value for m in report.metrics if m.name in ("drift_start", "drift_window")] == [900, 900, 9]
    assert not made.found(audit(str(tmp_path / "day-[1-9].csv"))).warnings


def test_rows_that_are_merely_sorted_bring_no_warning():
    new = made.table(1000, 1).sort_values("label")
    assert not made.found(audit(new, window=50)).codes
    assert made.found(audit(new.drop(columns="label"))) == ({"drift"}, set())
    assert made.found(audit(new.drop(columns="label"), window=50)).warnings == {"drift"}


def test_a_steady_stream_that_was_never_like_the_source_drifts_from_its_first_row():
    assert starts(audit(made.table(500, 1).eval("c = c + 2"))) == {None: 0, "inputs": 0}


def test_without_a_target_the_held_out_later_rows_are_the_stream():
    source = made.table(3000).assign(time=np.arange(3000))
    assert not made.found(audit(None, source)).warnings
    assert starts(audit(None, flipped(source, 2700)))["errors"] == pytest.approx(2700, abs=10)
    with pytest.raises(InputError, match="--time"):
        audit(None)


@pytest.mark.parametrize("columns", [["e"], ["e", "label"]])
@pytest.mark.parametrize("at_first", [0, 0.4])
def test_a_new_domain_is_placed_among_rows_that_come_class_by_class(columns, at_first):
    rng = np.random.default_rng(0)
    centres, style, y = rng.normal(size=(7, 30)), rng.normal(size=30), np.repeat(np.arange(7), 35)

    def domain(moved):
        x = centres[y] + moved * style + rng.normal(size=(len(y), 30))
        return pd.DataFrame({"e": list(x), "label": np.array(made.NAMES)[y]})

    stream = pd.concat([domain(at_first), domain(at_first + 1)])[columns]
    report = outsample.audit(domain(0), "embeddings:e", target=stream, window=35, only="drift")
    assert starts(report)[None] == pytest.approx(245, abs=5)
