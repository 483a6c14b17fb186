import numpy as np
import pytest
import torch

import beliefnets
from beliefnets import PBNClassifier
from beliefnets.errors import BeliefnetsError
from beliefnets.plugins import Member


def stripes(x):
    """Too fine for any built-in member to find in 200 rows."""
    return (x[:, 0] * 1000 // 1 % 2 == 1) * 1


class Stripes(Member):
    kind = "tests.stripes"

    @classmethod
    def fit(cls, x, y, generator):
        return cls()

    def log_likelihoods(self, x):
        return 5.0 * torch.nn.functional.one_hot(stripes(x), 2)


class Memory(Member):
    """It knows the classes of its training rows, and nothing of any other row."""

    kind = "tests.memory"

    def __init__(self, values, labels):
        super().__init__(values=values, labels=labels)

    @classmethod
    def fit(cls, x, y, generator):
        return cls(x[:, 0].tolist(), y.tolist())

    def log_likelihoods(self, x):
        same = (x[:, :1] == x.new_tensor(self.arguments["values"])).double()
        return 5 * same @ torch.nn.functional.one_hot(torch.tensor(self.arguments["labels"])).double()


class Broken(Stripes):
    kind = "tests.broken"

    def log_likelihoods(self, x):
        return x * torch.nan


@pytest.fixture(scope="module")
def x():
    generator = np.random.default_rng(0)
    return (generator.integers(0, 1000, (400, 3)) + generator.uniform(0.3, 0.7, (400, 3))) / 1000


def fitted(x, *kinds, **options):
    return PBNClassifier(options={"model.extra_members": list(kinds), **options}).fit(x[:200], stripes(x[:200]))


def test_a_member_counts_for_what_it_knows_of_held_out_rows_and_is_stored(x, tmp_path):
    classifier = fitted(x, "tests.memory", "tests.stripes")
    classifier.save(tmp_path / "model.pt")
    model = beliefnets.load(tmp_path / "model.pt")
    weights = model.origin["family_weights"]
    assert (model.predict(x[200:]) == stripes(x[200:])).mean() > 0.95
    assert max(weights, key=weights.get) == "tests.stripes"
    assert weights["tests.memory"] < weights["tests.stripes"] / 5
    assert fitted(x).score(x[200:], stripes(x[200:])) < 0.6


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("tests.absent", {}, "no Member has that kind"),
        ("tests.broken", {}, "a finite number for each row and class"),
        ("tests.stripes", {"model.windows": 0}, "this model has none"),
    ],
)
def test_a_member_that_cannot_be_used_is_refused(x, kind, options, message):
    with pytest.raises(BeliefnetsError, match=message):
        fitted(x, kind, **options)
