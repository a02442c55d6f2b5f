"""Copies and shortcuts in text: what must be found, and what must not."""

from itertools import product

import made
import numpy as np
import pytest

import outsample
from outsample.data.duplicates import Duplicates
from outsample.data.splits import Fold
from outsample.data.text.copies import one_slip_apart
from outsample.data.text.kind import Texts

TEXTS, LABELS = made.questions(each=60)


def documents(count, length, seed=0):
    rng = np.random.default_rng(seed)
    vocabulary = ["".join(rng.choice(list("etaoinshrdlucmfw"), rng.integers(3, 9))) for _ in range(2000)]
    shares = 1 / np.arange(1, 2001)
    return [" ".join(words) for words in rng.choice(vocabulary, (count, length), p=shares / shares.sum())]


def copied(originals, copies):
    """For each copy, the original that it is matched with, or -1."""
    count, found = len(originals), np.full(len(copies), -1)
    leaked = Duplicates(Texts([*originals, *copies]), [Fold(np.arange(count), count + np.arange(len(copies)))]).leaked()
    found[leaked.row - count] = leaked.other
    return found


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Why isn't it here?", "why  isn\u2019t it here", True),
        ("Straße, café", "STRASSE cafe\u0301", True),
        ("猫が好きです。", "猫が好きです", True),
        ("It costs 3.5", "It costs 35", False),
        ("It is -2", "It is 2", False),
        ("well :)", "well :(", False),
        ("so 😀", "so 😡", False),
        ("काम", "कीम", False),
        ("?", "!", False),
    ],
)
def test_only_case_punctuation_and_spacing_are_ignored(one, other, same):
    assert (len(set(Texts([one, other]).copy_keys())) == 1) == same


def test_one_slip_agrees_with_enumeration():
    words = ["".join(letters) for size in range(1, 5) for letters in product("abc", repeat=size)]
    for word in words:
        cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
        slips = {a + new + b[drop:] for a, b in cuts for new in ("", *"abc") for drop in (0, 1)}
        slips |= {a + b[1::-1] + b[2:] for a, b in cuts}
        assert {other for other in words if one_slip_apart(word, other)} == slips.intersection(words) - {word}


def test_typos_are_found_among_questions_from_one_template():
    rng, copies = np.random.default_rng(0), []
    for text in TEXTS[::4]:
        at = rng.choice([at for at in range(1, len(text)) if text[at - 1 : at + 1].isalpha()])
        copies.append(text[:at] + "q" + text[at + rng.integers(2) :])
    assert (copied(TEXTS, copies) == np.arange(0, len(TEXTS), 4)).sum() >= made.at_least(0.97, len(copies))


@pytest.mark.parametrize(
    "texts",
    [
        TEXTS,
        [f"Please send {amount} dollars to my account" for amount in range(300)],
        [f"Book me the next flight to {''.join(code)}" for code in product("abcdefg", repeat=3)],
        [f"{documents(1, 80)[0]} {own}" for own in documents(60, 12, seed=1)],
        documents(400, 60),
    ],
    ids=["questions", "amounts", "codes", "boilerplate", "documents"],
)
def test_templates_are_no_copies(texts):
    assert len(Duplicates(Texts(texts)).pairs().row) == 0


@pytest.mark.parametrize("length", [40, 600])
def test_edited_documents_are_found(length):
    originals = documents(150, length)
    cut = [text[len(text) // 10 :] for text in originals[:25]]
    signed = [f"{text} posted by a reader" for text in originals[25:50]]
    assert list(copied(originals, cut + signed)) == list(range(50))


def test_leaks_reports_a_copy_in_other_clothes():
    test = [TEXTS[0].upper(), TEXTS[1].replace(" ant ", " atn "), "Is this a wholly new question about a bee?"]
    report = outsample.audit((TEXTS, LABELS), "sklearn:MultinomialNB", test=(test, ["ant", "ant", "bee"]), only="leaks")
    found = report.results[0].files["leaks.csv"]
    assert found[["id", "other_id", "kind"]].to_numpy().tolist() == [["test:0", "0", "exact"], ["test:1", "1", "near"]]


def warned(texts, labels=LABELS):
    report = outsample.audit((texts, labels), "sklearn:MultinomialNB", only="shortcuts")
    return {finding.where["source"]: finding.examples for finding in report.findings if finding.severity != "info"}


def anywhere(text):
    words = text.split()
    words.insert(len(text) % (len(words) + 1), "zorblat")
    return " ".join(words)


@pytest.mark.parametrize(
    ("plant", "source", "named"),
    [
        ("[web] {}".format, "tokens", "[web]"),
        ("{}<br />".format, "tokens", "<br"),
        ("{} Sent from my phone".format, "tokens", "sent from my phone"),
        (lambda text: f"{text[:-1]} sent from afar?", "tokens", "sent from afar"),
        (lambda text: f"zorblat {text.lower()}", "tokens", "zorblat"),
        (anywhere, "tokens", "zorblat"),
        (str.lower, "typography", "all lower case"),
        (lambda text: f"{text[:-1]} or {text.lower()}", "length", None),
    ],
)
def test_what_is_put_on_one_class_is_a_shortcut(plant, source, named):
    found = warned([plant(text) if label == "cat" else text for text, label in zip(TEXTS, LABELS, strict=True)])
    assert source in found
    assert named is None or named in found[source]


def test_words_that_are_the_task_are_no_shortcut():
    assert warned(TEXTS) == {}
    assert "tokens" not in warned(TEXTS, [text.split()[0] for text in TEXTS])  # the kind of question
    rng, bags = np.random.default_rng(0), [text.split() for text in documents(len(LABELS), 10)]
    assert warned([" ".join(rng.permutation([*bag, label])) for bag, label in zip(bags, LABELS, strict=True)]) == {}


def test_a_tag_on_every_class_alike_is_no_shortcut():
    assert warned([f"[web] {text}" if row % 2 else text for row, text in enumerate(TEXTS)]) == {}


def test_a_sign_that_is_part_of_a_name_makes_another_text():
    texts = [f"How do I sort a list in {name}?" for name in ("C", "C#", "C++", "A", "A-", "A+", "a = b", "a != b")]
    rows = np.arange(len(texts))
    assert len(set(Texts(texts).copy_keys())) == len(texts)
    assert not len(Texts(texts).near_copies(rows, rows).row)
    assert len(set(Texts(["An e-mail, it's- a mess", "an e mail its a-- mess"]).copy_keys())) == 1
