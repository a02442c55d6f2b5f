import made
import numpy as np
import pandas as pd
import pytest
import torch
from fit_cases import blobs
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import outsample
from outsample import InputError
from outsample.stats.scores import calibration_error


@pytest.fixture(scope="module")
def noisy():
    return outsample.fit(blobs(4, 1000, gap=0.9).assign(split="train")).predictor


def test_confidence_is_calibrated_and_the_stated_error_is_kept(noisy):
    new = blobs(4, 2000, seed=1, gap=0.9)
    found = outsample.predict(new.drop(columns="label"), noisy, max_error=0.1)
    right = (found["prediction"] == new["label"]).to_numpy()
    assert list(found) == ["id", "prediction", "confidence", "abstain"]
    assert calibration_error(right, found["confidence"].to_numpy()) < 0.04
    assert 1 - right.mean() > 0.1 >= 1 - right[~found["abstain"]].mean() and found["abstain"].mean() < 0.8


def test_an_error_rate_that_cannot_be_shown_abstains_on_every_row(noisy):
    with pytest.warns(UserWarning, match="Every row abstains"):
        assert outsample.predict(blobs(4), noisy, max_error=0.001)["abstain"].all()


def test_a_group_counts_once():
    data = blobs(4, 300).assign(group=np.arange(1200) // 40)
    predictor = outsample.fit(data).predictor
    assert len(predictor.model.saved.calibration.y) <= 6
    new = blobs(4, 100, seed=1).assign(visit=np.arange(400) // 40)
    assert not outsample.predict(new, predictor, max_error=0.1, calibration=new)["abstain"].all()
    with pytest.warns(UserWarning, match="10 independent"):
        assert outsample.predict(new, predictor, max_error=0.1, calibration=new, group="visit")["abstain"].all()
    with pytest.raises(InputError, match="fitted on every row"):
        outsample.predict(new, outsample.fit(new.assign(split="train")).predictor, max_error=0.1, calibration=new)


def test_the_stated_error_is_not_promised_for_a_new_domain():
    predictor = outsample.fit(blobs(3, 200).assign(domain=np.arange(600) // 300)).predictor
    with pytest.warns(UserWarning, match="may not hold in a new one"):
        outsample.predict(blobs(3), predictor, max_error=0.2)


def test_rows_unlike_any_class_abstain():
    data = blobs(8, 200, gap=3)
    known = data["label"] < "c5"
    predictor = outsample.fit(data[known]).predictor
    abstain = outsample.predict(blobs(8, 200, seed=1, gap=3), predictor)["abstain"]
    assert abstain[known].mean() < 0.05 and abstain[~known].mean() > 0.9


def test_examples_bring_new_classes_with_no_refit():
    predictor = outsample.fit(blobs(8, gap=3)).predictor
    examples, queries = blobs(11, 5, seed=1, gap=3), blobs(11, 40, seed=2, gap=3)
    new = ~queries["label"].isin(predictor.classes_)
    examples = examples[~examples["label"].isin(predictor.classes_)]
    right = outsample.predict(queries, predictor, examples=examples)["prediction"] == queries["label"]
    assert right[new].mean() > 0.9 and not right[~new].any()
    right = (
        outsample.predict(queries, predictor, examples=examples, keep_classes=True)["prediction"] == queries["label"]
    )
    assert min(right[new].mean(), right[~new].mean()) > 0.8
    with pytest.warns(UserWarning, match="not calibrated"):
        outsample.predict(queries, predictor, examples=examples[:3])
    with pytest.raises(InputError, match="--calibration"):
        outsample.predict(queries, predictor, examples=examples, max_error=0.1)
    more = blobs(11, 60, seed=3, gap=3).query("label in ['c8', 'c9', 'c10']")
    found = outsample.predict(queries[new], predictor, examples=examples, max_error=0.1, calibration=more)
    assert found["abstain"].mean() < 0.5


def test_a_networks_own_head_in_row_order_with_an_unreadable_row(tmp_path):
    (x, y), (network, prepare) = made.pictures(3, 10), made.network(3)
    root = made.folder(tmp_path / "data", x, y)
    (root / "bee/0012.png").write_bytes(b"broken")
    with pytest.warns(UserWarning, match="unreadable"):
        found = outsample.predict(root, (network, prepare), classes=["p", "q", "r"], out=tmp_path / "p.csv")
    shares = network.eval()(torch.from_numpy(x.transpose(0, 3, 1, 2) / 127.5 - 1).float()).softmax(1).detach().numpy()
    assert np.allclose(found["confidence"].drop(12), np.delete(shares.max(axis=1), 12), atol=1e-4)
    assert found["prediction"][0] == "pqr"[shares[0].argmax()]
    assert pd.isna(found["prediction"][12]) and found["abstain"][12]
    assert pd.read_csv(tmp_path / "p.csv")["id"].tolist() == found["id"].tolist()
    few = outsample.predict((x, y), (network, prepare), examples=made.pictures(3, 3, seed=1))
    assert (few["prediction"] == y).all()
    with pytest.raises(InputError, match="no fitted head"):
        outsample.predict((x, y), made.network())


def test_fitted_estimators():
    data = blobs(3, 200, gap=1)
    x, y = data.iloc[:, :-1], data["label"]
    model = LogisticRegression().fit(x, y)
    found = outsample.predict(x, model)
    assert (found["prediction"] == model.predict(x)).all()
    assert np.allclose(found["confidence"], model.predict_proba(x).max(axis=1))
    guarded = outsample.predict(x, model, max_error=0.1, calibration=blobs(3, 300, seed=1, gap=1))
    assert 0 < guarded["abstain"].mean() < 1 and np.mean((guarded["prediction"] != y)[~guarded["abstain"]]) < 0.1
    margins = LinearSVC().fit(x, y)
    assert (outsample.predict(x, margins)["prediction"] == margins.predict(x)).all()
    with pytest.raises(InputError, match="needs the probability"):
        outsample.predict(x, margins, max_error=0.1, calibration=data)
    line = LinearRegression().fit(x, x["f0"])
    assert np.allclose(outsample.predict(x, line)["prediction"], line.predict(x))


def test_stored_probabilities_need_no_labels():
    found = outsample.predict(pd.DataFrame({"p": [[0.1, 0.9], [0.55, 0.45]]}), "probabilities:p", classes=["a", "b"])
    assert found["prediction"].tolist() == ["b", "a"] and found["abstain"].tolist() == [False, True]


def test_the_users_own_file_is_not_overwritten(tmp_path, noisy):
    (tmp_path / "mine.csv").write_text("a")
    with pytest.raises(InputError, match="exists"):
        outsample.predict(blobs(4), noisy, out=tmp_path / "mine.csv")
