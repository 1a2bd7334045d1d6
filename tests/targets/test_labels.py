"""Which classes a label column names, and which of two is the click."""

import warnings

import numpy as np
import pytest

import clicklogit
from clicklogit.metrics import normalized_entropy

pytestmark = pytest.mark.filterwarnings("ignore:column 'x' alone gives away")


@pytest.fixture
def train(tmp_path):
    """Train on a file in which each label has a value of `x` to itself."""

    def train(labels, **options):
        lines = [f"{label},is {label}" for label in labels]
        (tmp_path / "log.csv").write_text("\n".join(["click,x", *lines]), "utf-8")
        return clicklogit.train(tmp_path / "log.csv", label="click", C=1000, n_jobs=1, **options)

    return train


def learnt_numbers(model, labels):
    return model.predict_proba({"x": [f"is {label}" for label in labels]}).argmax(axis=1).tolist()


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        (["1", "0", "1.0", " 0", "1e0"], (0, 1), [1, 0, 1, 0, 1]),
        (["+1", "-1"], (-1, 1), [1, 0]),
        (["TRUE", "false", "True"], (False, True), [1, 0, 1]),
        (["0", "true", "1"], (0, 1), [0, 1, 1]),
        (["1", "0", "-1"], (-1, 0, 1), [2, 1, 0]),
        (["10", "9", "2"], (2, 9, 10), [2, 1, 0]),
        (["view", "buy", "none"], ("buy", "none", "view"), [2, 0, 1]),
    ],
)
def test_labels_name_their_classes(train, labels, classes, numbers):
    model = train(labels * 3)
    assert model.classes == classes
    assert learnt_numbers(model, labels) == numbers


def test_one_side_of_a_usual_pair_implies_the_other(train):
    assert train(["1"] * 3, solver="ftrl").classes == (0, 1)


@pytest.mark.parametrize("solver", ["auto", "ftrl"])
@pytest.mark.parametrize(
    "pair",
    [
        "Nein/Ja",
        "non/oui",
        "N/Y",
        "N/J",
        "lost/won",
        "Closed Lost/Closed Won",
        "FALSCH/WAHR",
        "Нет/Да",
        "nicht geklickt/geklickt",
        "no_click/click",
        "view/buy",
        "unpaid/paid",
    ],
)
def test_the_click_is_known_by_its_word(train, pair, solver):
    no, yes = pair.split("/")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*do not tell")
        model = train([yes, no, no] * 10, solver=solver)
    assert model.classes == (no, yes)
    assert model.predict_one({"x": f"is {yes}"}) > model.predict_one({"x": f"is {no}"})


@pytest.mark.parametrize(("first", "second"), [("ham", "spam"), ("bad", "good"), (1, 2)])
def test_other_pairs_are_sorted_and_the_click_is_named(train, first, second):
    with pytest.warns(UserWarning, match=f"probabilities are those of '{second}'.*classes="):
        assert train([second, first] * 3).classes == (first, second)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*do not tell")
        assert train([second, first] * 3, classes=[second, first]).classes == (second, first)


@pytest.mark.parametrize(
    ("label", "problem"),
    [
        *((word, "is missing") for word in ["", "NaN", "None", "<NA>", "Null", "?", " --"]),
        ("0.5", "not a whole"),
        ("maybe", "same kind"),
        ("2", "is a stray"),
        ("-1", "is a stray"),
    ],
)
def test_a_bad_label_is_named(train, label, problem):
    with pytest.raises(ValueError, match=f"line 42, column 'click': .*{problem}"):
        train([0, 1] * 20 + [label])
    with pytest.raises(ValueError, match="line 42, column 'click': the label"):
        train([0, 1] * 20 + [label], classes=[0, 1])


def test_a_missing_word_is_a_class_only_when_listed(train):
    labels = ["Low", "High", "None"] * 5
    with pytest.raises(ValueError, match=r"line 4.*is missing \('None'\).*classes="):
        train(labels)
    assert learnt_numbers(train(labels, classes=["None", "Low", "High"]), labels[:3]) == [1, 2, 0]


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        (["-1", "TRUE", "no"], [0, 1], [0, 1, 0]),
        (["SPAM", "ham"], ["spam", "ham"], [0, 1]),
        (["a", "A"], ["A", "a"], [1, 0]),
    ],
)
def test_given_classes_accept_other_spellings(train, labels, classes, numbers):
    assert learnt_numbers(train(labels * 3, classes=classes), labels) == numbers


def test_a_label_in_another_case_is_a_slip(train):
    with pytest.raises(ValueError, match="'Spam' differs from 'spam' only in case"):
        train(["spam", "ham", "Spam"])


def test_metrics_take_classes_in_any_order():
    proba = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5]])
    found = normalized_entropy(["c", "a", "b"], proba, labels=["c", "a", "b"])
    assert found == pytest.approx(-np.log(proba.diagonal()).mean() / np.log(3))
