import json
import subprocess
import sys

import numpy as np
import pytest

from outsample.exhibits import Estimate, Example, Gallery, Tabs
from outsample.report import Report
from outsample.report.summary import standing, verdict
from outsample.results import Result


def report_of(*results, **config):
    return Report("audit", "data.csv", config, {}, [], results=list(results))


def with_finding(severity):
    result = Result("score", "samples")
    result.find("code", severity, "Something.")
    return result


def test_findings_come_most_severe_first(audit):
    assert [finding.code for finding in audit.findings] == ["leak", "better-layer", "unlabelled", "few-rows"]


def test_remarks_are_not_checks(audit):
    assert [check.name for check in audit.checks] == ["score", "leaks", "domains", "unseen"]


def test_metric_finds_headlines_and_breakdowns(audit):
    assert audit["g"] == 0.48
    assert "g" in audit and "nmi" not in audit
    assert audit.metric("accuracy", model="facebook/dinov2-small").value == 0.913
    assert audit.metric("accuracy", model="facebook/dinov2-small", split="train").n == 4000
    assert audit.metric("nmi", layer="pooled").where["model"] == "microsoft/resnet-50"


@pytest.mark.parametrize(
    ("name", "where", "hint"),
    [
        ("acuracy", {}, "Did you mean"),
        ("accuracy", {}, "Several models"),
        ("nmi", {}, "no headline row.*layer="),
        ("g", {"model": "other"}, "no row for model=other"),
    ],
)
def test_metric_says_what_there_is(audit, name, where, hint):
    with pytest.raises(KeyError, match=hint):
        audit.metric(name, **where)


@pytest.mark.parametrize(
    ("severity", "gate", "status"),
    [
        ("error", None, 0),
        ("info", "warning", 0),
        ("warning", "warning", 1),
        ("error", "warning", 1),
        ("warning", "error", 0),
    ],
)
def test_the_gate(severity, gate, status):
    assert report_of(with_finding(severity), fail_on=gate).exit_status == status


def test_a_broken_check_outranks_the_gate():
    assert report_of(with_finding("error"), Result("leaks", "samples", "failed"), fail_on="error").exit_status == 3


def test_json_is_strict_and_plain():
    result = Result("score", "samples", summary=["Fine."])
    result.measure("recall", Estimate(np.float32(0.5), -np.inf, np.nan), np.int64(9), oracle=np.True_, step=np.int64(3))
    document = json.loads(json.dumps(report_of(result, sizes=np.arange(2)).to_dict(), allow_nan=False))
    assert document["format"] == 1
    assert document["config"] == {"sizes": [0, 1]}
    assert document["checks"] == [{"name": "score", "status": "ran", "reason": None, "summary": ["Fine."]}]
    figure = {"name": "recall", "value": 0.5, "low": None, "high": None, "n": 9, "oracle": True, "where": {"step": 3}}
    assert document["metrics"] == [{"check": "score", **figure}]


def test_json_names_ten_examples_at_most(audit):
    leak = audit.to_dict()["findings"][0]
    assert leak.keys() == {"check", "code", "severity", "where", "message"}
    assert leak["message"].endswith("For example: " + ", ".join(f"private-{i}.jpg" for i in range(10)) + ".")


def test_without_examples_leaves_no_trace_of_them(audit):
    bare = audit.without_examples()
    html = bare.to_html()
    assert "private-" not in html + json.dumps(bare.to_dict()) + str(bare)
    assert "data:image" not in html and "--no-examples" not in html
    assert "First two components" in html
    assert "--no-examples" in audit.to_html()


def test_tabs_of_galleries_alone_go_with_them():
    tabs = Tabs("Mistakes", [("cat", [Gallery("", [("", [Example("a", text="secret")])])])])
    report = report_of(Result("score", "samples", exhibits=[tabs]))
    assert report.has_examples
    assert report.without_examples().results[0].exhibits == []


def test_skipped_never_reads_as_passed():
    ran, skipped = Result("score", "samples"), Result("leaks", "samples", "skipped", "No split.")
    assert verdict([skipped])[0] == ("absent", "No check could run.")
    assert "1 check was skipped" in verdict([ran, skipped])[1]
    assert standing([skipped]).words == "Not examined"
    assert standing([ran, skipped]).words == "Partly checked"


def test_the_verdict_leads_with_a_broken_check():
    line, _ = verdict([with_finding("warning"), Result("leaks", "samples", "failed", "It broke.")])
    assert line == ("error", "1 check broke, so this report is incomplete. The rest raised 1 warning.")


def test_importing_is_light():
    code = "import sys, outsample.report; print(*{'jinja2', 'pandas', 'rich'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
