"""Text as input: reading it, spoiling it, and giving it to scikit-learn."""

import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import outsample
from outsample.cache import Cache
from outsample.data.load import load
from outsample.data.target import load_target
from outsample.data.text.corruptions import CORRUPTIONS
from outsample.data.text.kind import Texts

TEXTS, LABELS = made.questions()


def opened(data, **options):
    return load(data, {"task": None, **options}, Cache())


def written(samples):
    return list(samples.inputs.read(samples.everything))


def labels(samples):
    return list(samples.targets.spelled(samples.targets.y))


def test_every_form_gives_the_same_texts(tmp_path):
    for row, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        (tmp_path / "files" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "files" / label / f"{row:03}.txt").write_bytes(f"\ufeff{text}\r\n".encode())
    (tmp_path / "files" / "README.txt").write_text("Questions about animals.")
    paths = [f"files/{label}/{row:03}.txt" for row, label in enumerate(LABELS)]
    pd.DataFrame({"path": paths, "label": LABELS}).to_csv(tmp_path / "manifest.csv", index=False)
    pd.DataFrame({"label": LABELS, "text": TEXTS}).to_csv(tmp_path / "bare.tsv", sep="\t", index=False, header=False)
    forms = [
        *(tmp_path / name for name in ("files", "manifest.csv", "bare.tsv")),
        (TEXTS, LABELS),
        (pd.Series(TEXTS), LABELS),
        list(zip(TEXTS, LABELS, strict=True)),
        [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)],
        pd.DataFrame({"Text": TEXTS, "stars": 1.5, "label": LABELS}),
        pd.DataFrame({"idx": range(len(TEXTS)), "question": TEXTS, "site": "a", "label": LABELS}),
    ]
    for samples in map(opened, forms):
        assert (samples.inputs.kind, written(samples), labels(samples)) == ("text", TEXTS, list(LABELS))
    assert list(opened(tmp_path / "files").ids[:1]) == ["ant/000.txt"]


def test_the_files_of_a_glob_can_be_domains_and_keep_every_line(tmp_path):
    lines = [f'{text} "so\t{row % 2}\n' for row, text in enumerate(TEXTS)]
    (tmp_path / "films.txt").write_text("".join(lines[:50]))
    (tmp_path / "shops.txt").write_text("".join(lines[50:]))
    (tmp_path / "readme.txt").write_text("Two sites.\nOne sentence, then its score.\n")
    for data in (tmp_path / "*.txt", tmp_path):
        samples = opened(data, domain="file")
        assert written(samples) == [f'{text} "so' for text in TEXTS]
        assert samples.column("file").value_counts().to_dict() == {"shops": 70, "films": 50}
        assert list(np.bincount(samples.domain)) == [50, 70]
    assert "file" not in opened(tmp_path / "*.txt").table.order


def test_a_file_of_lines_loses_none_to_a_header_or_a_comma(tmp_path):
    lines = [f"Well, {text}" for text in TEXTS[:9]]
    (tmp_path / "new.txt").write_text("\n".join(lines))
    assert written(opened(tmp_path / "new.txt")) == lines


def test_notes_and_captions_are_not_the_input():
    assert opened(made.table(len(TEXTS)).assign(notes=TEXTS)).inputs.kind == "table"
    assert opened(made.table(len(TEXTS)).assign(notes=TEXTS), input="notes").inputs.kind == "text"
    assert opened({"notes": TEXTS, "label": LABELS} | dict.fromkeys("abcdef", LABELS)).inputs.kind == "table"
    assert opened(made.table(), input="colour").inputs.kind == "table"
    assert opened(pd.DataFrame({"text": TEXTS, "file": "a.jpg", "label": LABELS})).inputs.kind == "image"


def test_two_columns_of_text_are_not_left_to_the_default_for_tables():
    with pytest.raises(outsample.InputError, match="each hold free text"):
        outsample.audit(pd.DataFrame({"premise": TEXTS, "hypothesis": TEXTS[::-1], "label": LABELS}))


def test_empty_texts_are_left_out_and_named():
    texts = [None, " \n", "NA", *TEXTS[3:]]
    report = outsample.audit((texts, LABELS), "sklearn:MultinomialNB", only="score")
    assert [finding.examples for finding in report.findings if finding.code == "unreadable"] == [("0", "1")]


def test_a_column_with_no_text_in_it_is_refused():
    with pytest.raises(outsample.InputError, match="are empty, missing or unreadable"):
        outsample.audit(pd.DataFrame({"text": np.nan, "label": LABELS}), "sklearn:MultinomialNB")


def test_a_target_of_short_texts_is_still_text():
    source = opened(pd.DataFrame({"question": TEXTS, "label": LABELS}))
    for target in (pd.DataFrame({"Question": ["ant", "ant", "ant"]}), ["ant", "ant", "ant"]):
        assert written(load_target(target, source, {}, Cache()).samples) == ["ant"] * 3


def test_a_split_keeps_texts_as_they_are_and_copies_together(tmp_path):
    texts = [*TEXTS, *(f"{text.upper()}!" for text in TEXTS[::2]), "=1+1, or see a/b.txt"]
    outsample.split((texts, [*LABELS, *LABELS[::2], "ant"]), out=tmp_path / "split.csv")
    samples = opened(tmp_path / "split.csv")
    assert written(samples) == texts
    assert (samples.split[: len(TEXTS) : 2] == samples.split[len(TEXTS) : -1]).all()


def test_text_goes_through_embed_fit_predict_and_compare(tmp_path):
    texts = [*sequence_cases.texts([6] * 30, words=["home", "door", "so"])["text"]]
    texts += [*sequence_cases.texts([6] * 30, words=["good", "one", "so"])["text"]]
    data, model = (texts, ["a"] * 30 + ["b"] * 30), tmp_path / "model"
    sequence_cases.saved(model, sequence_cases.bert(), sequence_cases.tokenizer())
    assert outsample.embed(texts, model).shape == (60, 16)
    outsample.fit(data, model, out=tmp_path / "fit")
    assert list(outsample.predict(["home door home so", "good one good"], tmp_path / "fit")["prediction"]) == ["a", "b"]
    for name, other in (("one", model), ("two", "sklearn:MultinomialNB")):
        outsample.audit(data, other, only="score", out=tmp_path / name)
    assert outsample.compare(tmp_path / "one", tmp_path / "two").metrics[0].n > 0


def pipelines():
    by_column = ColumnTransformer([("words", TfidfVectorizer(), "text"), ("rest", "passthrough", ["stars"])])
    return [(TfidfVectorizer(), "text"), (by_column, ["text", "stars"])]


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(("first", "taken"), pipelines())
def test_a_pipeline_scores_as_it_does_by_itself_and_meets_the_corruptions(first, taken, fitted):
    frame = pd.DataFrame({"text": TEXTS, "stars": 0.5, "label": LABELS, "split": made.alternating(len(TEXTS))})
    frame.loc[::5, "label"] = "bee"
    train, test = frame[::2], frame[1::2]
    own = make_pipeline(first, LogisticRegression())
    if fitted:
        own.fit(train[taken], train["label"])
    report = outsample.audit(frame, own, only="score,corruptions")
    found = {(m.name, m.where.get("corruption"), m.where.get("severity")): m.value for m in report.metrics[::-1]}
    expected = own.fit(train[taken], train["label"]).score(test[taken], test["label"])
    assert found["accuracy", None, None] == pytest.approx(expected)
    assert found["accuracy", "case", 5] == pytest.approx(expected)  # the vectorizer lowers the case
    assert found["accuracy", "dropped-words", 5] < expected - 0.1


def with_notes():
    """The plan gives the label. Many notes are one stock sentence."""
    rows = np.arange(len(TEXTS))
    notes = np.where(rows % 3, TEXTS, "There is nothing to report.")
    frame = pd.DataFrame({"notes": notes, "plan": np.array(list("abcde"))[rows % 5], "town": list(LABELS)})
    return frame.assign(label=frame["plan"] < "c", split=made.alternating(len(rows)))


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "first",
    [
        OneHotEncoder(handle_unknown="ignore"),
        ColumnTransformer([("plan", OneHotEncoder(), ["plan"])]),
        ColumnTransformer([("words", TfidfVectorizer(), "notes"), ("plan", OneHotEncoder(), ["plan"])]),
        ColumnTransformer([("words", TfidfVectorizer(), "notes")], remainder=OneHotEncoder()),
    ],
)
def test_a_pipeline_for_a_table_keeps_its_table(first, fitted):
    frame, own = with_notes(), make_pipeline(first, LogisticRegression())
    if fitted:
        own.fit(frame[::2][["notes", "plan", "town"]], frame["label"][::2])
    report = outsample.audit(frame, own, only="score,leaks,invariance", invariant=lambda rows: rows.assign(plan="a"))
    assert next(m.value for m in report.metrics if m.name == "accuracy") == 1
    assert {f.code for f in report.findings} & {"leak", "label-conflict", "not-invariant"} == {"not-invariant"}


def test_a_row_with_no_note_is_scored_and_predicted():
    frame = with_notes().replace("There is nothing to report.", None)
    own = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(frame[["plan"]], frame["label"])
    assert list(outsample.predict(frame, own)["prediction"]) == list(frame["label"])
    for model in ("column:said", "gradient-boosting"):
        report = outsample.audit(frame.assign(said=frame["label"]), model, only="score")
        assert next(m.n for m in report.metrics if m.name == "accuracy") == len(frame) / 2


def test_a_guessed_input_and_merged_labels_are_reported():
    def codes(frame, **options):
        found = outsample.audit(frame, "sklearn:MultinomialNB", only="score", **options).findings
        return {finding.code for finding in found} & {"guessed-input", "merged-labels"}

    frame = with_notes()
    assert codes(frame) == {"guessed-input"}
    assert codes(frame, input="notes") == set()
    assert codes(frame.assign(label=list("AaBb") * 30), input="notes") == {"merged-labels"}


def test_a_sign_tells_a_head_s_classes_apart():
    names, codes = ["A", "A-", "A+", "C", "C#", "C++", "-1", "1", "10", "top_hat"], np.arange(100) % 10
    frame = pd.DataFrame(
        {"p": list(np.eye(10)[codes]), "label": [names[code].lower().replace("_", "-") for code in codes]}
    )
    report = outsample.audit(frame, "probabilities:p", classes=names, only="score")
    assert report["accuracy"] == 1


def test_a_text_pipeline_asks_for_the_column_that_it_lacks():
    with pytest.raises(outsample.InputError, match="Name its column of text with --input"):
        outsample.audit(
            made.table(len(TEXTS)).assign(notes=TEXTS), make_pipeline(TfidfVectorizer(), LogisticRegression())
        )


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruptions_spoil_the_stated_share_of_words(name):
    texts, rows = Texts(TEXTS), np.arange(len(TEXTS))
    total = sum(len(text.split()) for text in TEXTS)
    for severity, share in enumerate(CORRUPTIONS[name].amounts, 1):
        changed = list(texts.corrupted(rows, name, np.full(len(rows), severity), 0, None).read(rows))
        lost = sum(word not in new.split() for old, new in zip(TEXTS, changed, strict=True) for word in old.split())
        assert lost / total == pytest.approx(share, abs=0.025)
        alone = texts.take(rows[7:8]).corrupted(rows[:1], name, np.array([severity]), 0, None)
        assert list(alone.read(rows[:1])) == changed[7:8]


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_no_corruption_leaves_a_text_empty(name):
    odd = Texts(["a", "?", "12 34", "猫が好きです", " x\n"])
    assert not odd.corrupted(np.arange(5).repeat(4), name, np.full(20, 5), 1, None).unreadable().any()


def test_the_raw_baseline_has_the_same_columns_for_any_rows():
    one, other = Texts(["b a a a", "c"]).raw(np.arange(2)), Texts(["A, b: a a!"]).raw(np.arange(1))
    assert np.array_equal(one[0], other[0])
    assert sorted(one[0] ** 2)[-2:] == pytest.approx([0.25, 0.75])


def test_a_text_stays_text_in_the_report(tmp_path):
    texts = [f"<b>{text}</b>" for text in TEXTS]
    outsample.audit((texts, LABELS), "sklearn:MultinomialNB", only="corruptions", out=tmp_path)
    assert "&lt;b&gt;" in (tmp_path / "report.html").read_text()
