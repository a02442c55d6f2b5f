import io

from rich.console import Console

from outsample.report.terminal import progress_display
from outsample.results import Result


def printed(report, width=100):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(report)
    return console.file.getvalue()


def test_the_summary_fits_a_screen_and_says_whose_score_first(audit):
    lines = printed(audit, 80).splitlines()
    assert len(lines) <= 35
    assert lines[1] == audit.whose[0]
    starts = [line.split()[:2] for line in lines]
    assert ["skipped", "domains"] in starts and ["error", "leak"] in starts and ["info", "unlabelled,"] in starts


def test_plain_text_keeps_sentences_whole(audit):
    assert all(sentence in str(audit) for result in audit.results for sentence in result.summary)
    assert repr(audit) == str(audit)


def test_a_broken_check_gives_its_reason(audit):
    audit.results.append(Result("drift", "domains", "failed", "Out of memory."))
    assert ["failed", "drift", "Out", "of", "memory."] in [line.split() for line in str(audit).splitlines()]


def test_many_warnings_are_counted(audit):
    for number in range(50):
        audit.results[1].find("weak-class", "warning", f"Class {number} is weak.")
    text = printed(audit)
    assert len(text.splitlines()) <= 35
    assert "and 44 more" in text and "better-layer" in text


def test_a_crowded_screen_cuts_all_but_the_leading_checks(audit):
    audit.results += [Result(f"check-{n}", "samples", summary=["A long story. " * 20] * 2) for n in range(6)]
    audit.results[-1].leading = True
    lines = printed(audit).splitlines()
    assert sum(line.rstrip().endswith("…") and "check-" in line for line in lines) == 5
    assert " ".join(" ".join(lines).split()).count("A long story.") > 40


def test_labels_stay_text(awkward, awkward_labels):
    awkward.whose.append("\x1b[2Jcleared\x9b :smile:")
    for text in (printed(awkward, 400), str(awkward)):
        assert all(label in text for label in awkward_labels)
        assert r"\x1b[2Jcleared\x9b :smile:" in text


def test_a_log_gets_one_line_for_a_long_task_and_none_for_a_short_one():
    clock = [0]
    console = Console(file=io.StringIO(), force_terminal=False, get_time=lambda: clock[0])
    for title, seconds in (("Short", 0.1), ("Embedding [red]", 1)):
        with progress_display(console)(title, 20) as advance:
            for _ in range(20):
                clock[0] += seconds
                advance(1)
    assert console.file.getvalue() == "Embedding [red]: 5 of 20, about 15 s left\n"


def test_bars_nest_and_give_the_cursor_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=100)
    display = progress_display(console)
    for _ in range(2):
        with display("Outer [/red]", 2) as outer, display("Inner", 3) as inner:
            inner(3)
            outer(1)
    text = console.file.getvalue()
    assert "Outer [/red]" in text and "Inner" in text and "left" in text
    assert text.count("\x1b[?25l") == text.count("\x1b[?25h") == 2
