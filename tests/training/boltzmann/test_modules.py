import copy
import dataclasses
import math

import numpy as np
import pytest
import torch

from beliefnets.data.mnist import read_mnist389r
from beliefnets.data.splits import Split, Splits
from beliefnets.errors import BeliefnetsError, BeliefnetsWarning
from beliefnets.models.boltzmann import rbm as rbm_module
from beliefnets.models.wrapper import unwrapped
from beliefnets.settings.boltzmann import (
    Annealing,
    Contrastive,
    Dbn,
    DbnAutoencoder,
    FineTuning,
    Harmonium,
    Pca,
    Rbm,
    UpDown,
)
from beliefnets.settings.descent import EarlyStopping, Optimizer
from beliefnets.settings.mnist import Mnist389r
from beliefnets.training.boltzmann.stages import UNLABELLED, _with_labels
from tests.fitting import train
from tests.models.enumeration import Joint, dbn_log_mass, random_dbn, seeded

BRIEF = Contrastive(epochs=2)
QUICK = Annealing(steps=30, chains=30)
TINY = {
    "rbm": Rbm(hidden=3, epochs=2, annealing=QUICK),
    "harmonium": Harmonium(hidden=3, epochs=2, annealing=QUICK),
    "dbn": Dbn(hidden=3, layers=[4], pretrain=BRIEF, top=BRIEF, up_down=UpDown(epochs=2)),
    "dbn_autoencoder": DbnAutoencoder(hidden=3, layers=[4], pretrain=BRIEF, top=BRIEF, finetune=FineTuning(epochs=2)),
}


@pytest.fixture(autouse=True)
def _short_chains(monkeypatch):
    monkeypatch.setattr(rbm_module, "SAMPLING_SWEEPS", 5)


def patterns(count=200, width=8, seed=0, flips=0.05):
    """Four binary prototypes in two classes, with some bits flipped."""
    prototypes = torch.tensor([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]]).repeat_interleave(width // 4, 1)
    kinds = torch.arange(count) % 4
    return Split((prototypes[kinds] ^ (torch.rand(count, width, generator=seeded(seed)) < flips)).float(), kinds // 2)


def table(train_split, test=None, validation=None):
    return Splits(train_split, validation, test, [] if train_split.y is None else [0, 1], train_split.x.shape[1:])


def fit(settings, splits, start=None, **options):
    settings.check()
    return train(settings, splits, start, **options)


def changed(name, **changes):
    return dataclasses.replace(TINY[name], **changes)


@pytest.mark.parametrize(
    "settings",
    [
        Rbm(hidden=6, epochs=30, learning_rate=0.1),
        Rbm(hidden=6, epochs=30, persistent=True, centring=True, final_ratio=0.05),
        Rbm(hidden=1, hidden_unit="softmax", epochs=30, gibbs_steps=3),
        Harmonium(hidden=3, epochs=30, learning_rate=0.02),
    ],
    ids=["cd", "persistent", "softmax", "harmonium"],
)
def test_an_rbm_learns_a_normalised_density(settings):
    outcome = fit(settings, table(patterns(), patterns(seed=1)))
    # Independent bits give −5.55 nats, and the truth about −2.9.
    assert outcome.metrics["test/log_likelihood"].value > -4.3
    assert outcome.metrics["log_partition_standard_error"].value == 0
    every = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 8)
    assert np.exp(outcome.model.score_samples(every)).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("unit", "low", "high"), [("gaussian", -40, 60), ("ted", 0, 1)])
def test_a_continuous_density_integrates_to_one_in_the_datas_units(unit, low, high):
    x = low + (high - low) * (0.35 + 0.08 * torch.rand(60, 1))
    model = fit(changed("rbm", visible_unit=unit), table(Split(x))).model
    grid = np.linspace(low, high, 4001)
    assert np.trapezoid(np.exp(model.score_samples(grid[:, None])), grid) == pytest.approx(1, abs=1e-3)


def test_softmax_visibles_model_grey_levels():
    x = torch.tensor([[0.0, 1.0], [0.45, 0.55], [1.0, 0.0]]).repeat(30, 1)
    settings = changed("rbm", visible_unit="softmax", visible_states=3, hidden=6, epochs=60, learning_rate=0.2)
    model = fit(settings, table(Split(x))).model
    levels = torch.tensor([0, 0.5, 1])
    assert np.exp(model.score_samples(torch.cartesian_prod(levels, levels))).sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(model.reconstruct(x[:3]), [[0, 1], [0.5, 0.5], [1, 0]], atol=0.03)


def test_a_large_rbm_is_annealed_unless_that_is_turned_off():
    splits, settings = table(patterns(width=20)), changed("rbm", hidden=17)
    outcome = fit(settings, splits)
    assert 0 < outcome.metrics["log_partition_standard_error"].value < 0.1
    rbm = unwrapped(outcome.model.module).model
    exact = torch.cat([-rbm.hidden_free_energy(h.float()) for h in rbm.hidden.states(2**15)]).logsumexp(0)
    assert abs(rbm.log_partition - exact) < 3 * rbm.log_partition_error

    # Not even the starting model's log Z may be kept.
    outcome = fit(dataclasses.replace(settings, annealing=Annealing(steps=0)), splits, outcome.model)
    assert set(outcome.metrics) == {"train/sse"}
    with pytest.raises(BeliefnetsError, match=r"model\.annealing\.steps"):
        outcome.model.score_samples(splits.train.x)


def test_hasty_annealing_is_called_unreliable():
    settings = Rbm(hidden=20, epochs=20, learning_rate=0.2, annealing=Annealing(steps=2, chains=30))
    with pytest.warns(BeliefnetsWarning, match="log Z is unreliable: it is below a certain lower bound"):
        fit(settings, table(patterns(width=60, flips=0)))
    with pytest.warns(BeliefnetsWarning, match="log Z is unreliable: fewer than 10"):
        fit(changed("rbm", hidden=17, annealing=Annealing(steps=5, chains=5)), table(patterns(width=20)))


def test_up_down_raises_the_exact_likelihood():
    splits, greedy = table(patterns()), Contrastive(epochs=15, learning_rate=0.1)

    def log_likelihood(model):
        states, log_mass = dbn_log_mass(copy.deepcopy(unwrapped(model.module).model).double())
        return float(
            log_mass.detach()[(splits.train.x[:, None] == states).all(2).byte().argmax(1), splits.train.y].mean()
        )

    settings = Dbn(hidden=5, layers=[4], pretrain=greedy, top=greedy, up_down=UpDown(epochs=0))
    before = fit(settings, splits).model
    tuning = UpDown(epochs=30, batch_size=20, learning_rate=0.05, final_ratio=0.1)
    after = fit(dataclasses.replace(settings, up_down=tuning), splits, before).model
    assert log_likelihood(after) > log_likelihood(before) + 0.3
    layer = unwrapped(after.module).model.layers[0]
    assert not torch.allclose(layer.recognition_weight, layer.generative_weight.T, atol=0.1)


def test_missing_labels_are_drawn_from_their_posterior():
    top = random_dbn([3], scale=1.5).top
    joint = Joint(top)
    y = torch.tensor([0, 1, *[UNLABELLED] * 8000])
    labels = _with_labels(top, joint.v[0, :3].expand(len(y), -1), y, seeded())[:, 3:]
    assert labels[:2].equal(torch.eye(2))
    torch.testing.assert_close(
        labels[2:].mean(0), joint.visible_mass[:2] / joint.visible_mass[:2].sum(), rtol=0, atol=0.02
    )


def test_a_few_labels_suffice_and_the_others_are_never_read():
    digits = read_mnist389r(Mnist389r(train_per_class=100, test_per_class=100), 0)
    greedy = Contrastive(epochs=15, sample_visible=False)
    settings = Dbn(hidden=60, layers=[50], pretrain=greedy, top=greedy, up_down=UpDown(epochs=3), labelled_per_class=10)
    outcome = fit(settings, digits)
    assert outcome.metrics["labelled_samples"].value == 30
    assert outcome.metrics["test/error"].value < 0.25

    # Exchange the labels of two samples at a time. Unless one of them is among those kept, nothing may change.
    split, same = patterns(40), []
    first = fit(changed("dbn", labelled_per_class=1), table(split)).model.decision_function(split.x)
    for row in (0, 4, 8):
        y = split.y.clone()
        y[[row, row + 2]] = y[[row + 2, row]]
        other = fit(changed("dbn", labelled_per_class=1), table(Split(split.x, y))).model
        same.append(np.array_equal(first, other.decision_function(split.x)))
    assert any(same)


@pytest.mark.parametrize("loss", ["likelihood", "squared_error"])
def test_fine_tuning_lowers_the_error_and_leaves_the_harmonium_alone(loss):
    splits, greedy = table(patterns(80, flips=0)), Contrastive(epochs=20, learning_rate=0.3)
    settings = changed("dbn_autoencoder", layers=[8], pretrain=greedy, finetune=FineTuning(epochs=0))
    before = fit(settings, splits)
    tuning = FineTuning(epochs=60, loss=loss, optimizer=Optimizer(learning_rate=0.1))
    after = fit(dataclasses.replace(settings, finetune=tuning), splits, before.model)
    assert after.metrics["train/sse"].value < before.metrics["train/sse"].value / 5
    network = unwrapped(after.model.module).model
    assert network.top.weight.equal(unwrapped(before.model.module).model.top.weight)
    np.testing.assert_allclose(network.code_mean, after.model.transform(splits.train.x).mean(0), atol=1e-4)


def test_fine_tuning_stops_early():
    rule = FineTuning(epochs=500, early_stopping=EarlyStopping(patience=2, min_delta=10.0, every=3))
    curves = fit(changed("dbn_autoencoder", finetune=rule), table(patterns(40), validation=patterns(8))).curves
    assert [step for step, _ in curves["finetune/validation_negative_log_likelihood_nats"]] == [3, 6, 9]


@pytest.mark.parametrize(
    ("name", "stages"),
    [("rbm", ["rbm"]), ("dbn", ["layer1", "top", "up_down"]), ("dbn_autoencoder", ["layer1", "top", "finetune"])],
)
def test_each_stage_has_curves_with_units_and_the_fit_a_checkpoint(name, stages, tmp_path):
    outcome = fit(TINY[name], table(patterns(40), patterns(8), patterns(8)), folder=tmp_path)
    curves = outcome.curves
    for stage in stages:
        assert len(curves[f"{stage}/train_squared_error_per_sample"]) == 2
        assert len(curves[f"{stage}/validation_squared_error_per_sample"]) == 2
    assert all(curve.endswith(("_squared_error_per_sample", "_nats", "_fraction")) for curve in curves)
    assert all(metric.unit for metric in outcome.metrics.values())
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["last.ckpt"]
    assert torch.load(tmp_path / "checkpoints" / "last.ckpt")["beliefnets"]["stages"] == stages[-1:]


@pytest.mark.filterwarnings("ignore::beliefnets.errors.BeliefnetsWarning")
@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize(
    ("unit", "shape"), [("bernoulli", (1, 1)), ("softmax", (3, 2)), ("ted", (5, 1)), ("gaussian", (3, 2))]
)
def test_a_handful_of_unlabelled_samples_trains_in_silence(name, unit, shape, tmp_path, capfd):
    hidden_unit = {"hidden_unit": "ted"} if (name, unit) == ("harmonium", "gaussian") else {}
    x = torch.rand(shape)
    model = fit(changed(name, visible_unit=unit, **hidden_unit), table(Split(x))).model
    assert model.transform(x).shape == (len(x), 3)
    assert model.reconstruct(x).shape == shape
    assert model.sample(4, seed=0).x.shape == (4, shape[1])
    assert capfd.readouterr() == ("", "")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["dbn", "dbn_autoencoder"])
@pytest.mark.parametrize("layers", [[], [5, 4]])
def test_stacks_of_any_depth_work(name, layers):
    split = patterns(40)
    model = fit(changed(name, layers=layers, layer_unit="ted", visible_unit="softmax"), table(split)).model
    assert model.reconstruct(split.x).shape == (40, 8)
    assert model.sample(3, seed=0, method="gibbs").x.shape == (3, 8)
    assert model.module.filters()["weights"].shape[1] == 8


@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize("value", [255, -0.5])
def test_data_outside_bernoulli_units_is_refused(name, value):
    split = patterns(8)
    split.x[2, 5] = value
    message = rf"holds {value} at row 2, column 5.*bernoulli units.*divide 8-bit pixels by 255.*visible_unit=gaussian"
    with pytest.raises(BeliefnetsError, match=message):
        fit(changed(name, visible_unit="bernoulli"), table(split))
    with pytest.raises(BeliefnetsError, match=message):
        fit(TINY[name], dataclasses.replace(table(split), levels=255))
    assert fit(TINY[name], table(split)).settings.visible_unit in ("gaussian", "ted")


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        (Harmonium(hidden=30, learning_rate=1.0), r"model\.learning_rate from 1\."),
        (Rbm(hidden=30, visible_unit="gaussian", learning_rate=5.0), r"model\.learning_rate from 5\."),
        (changed("dbn_autoencoder", top=Contrastive(learning_rate=9.0)), r"model\.top\.learning_rate from 9"),
        (changed("dbn", visible_unit="gaussian", pretrain=Contrastive(learning_rate=9.0)), r"model\.pretrain\.learn"),
        (changed("dbn", visible_unit="gaussian", up_down=UpDown(learning_rate=9.0)), r"model\.up_down\.learning_rate"),
        (Rbm(hidden=3, learning_rate=1e20), "not finite"),
    ],
)
def test_a_rate_that_diverges_is_named(settings, key):
    with pytest.raises(BeliefnetsError, match=f"diverged in epoch.*{key}"):
        fit(settings, table(patterns(width=40)))


@pytest.mark.parametrize(
    ("name", "hasty", "message"),
    [
        ("rbm", {"epochs": 20, "learning_rate": 20.0}, r"stage rbm are saturated.*model\.learning_rate"),
        ("dbn", {"up_down": UpDown(epochs=6, learning_rate=50.0)}, r"saturated.*model\.up_down\.learning_rate"),
        (
            "dbn_autoencoder",
            {"finetune": FineTuning(epochs=6, optimizer=Optimizer(learning_rate=5.0))},
            "saturated.*finetune",
        ),
    ],
)
def test_saturated_hidden_units_get_a_warning(name, hasty, message, recwarn):
    digits = read_mnist389r(Mnist389r(train_per_class=30, test_per_class=1), 0)
    fit(changed(name, hidden=10), digits)
    assert not [warning for warning in recwarn if warning.category is BeliefnetsWarning]
    with pytest.warns(BeliefnetsWarning, match=message):
        fit(changed(name, hidden=10, **hasty), digits)


def test_pca_reports_the_textbook_error_and_the_clipped_one():
    splits = dataclasses.replace(table(patterns(40)), levels=1)
    metrics = fit(Pca(hidden=3), splits).metrics
    left_out = torch.linalg.eigvalsh(splits.train.x.T.cov(correction=0))[:-3].sum()
    assert metrics["train/sse"].value == pytest.approx(float(left_out), rel=1e-4)
    assert metrics["train/sse_clipped"].value < metrics["train/sse"].value
    with pytest.warns(BeliefnetsWarning, match="only 2 directions"):
        assert math.isclose(fit(Pca(hidden=20), table(patterns(flips=0))).metrics["train/sse"].value, 0, abs_tol=1e-9)


def test_start_from_must_fit():
    splits = table(patterns(8))
    start = fit(TINY["rbm"], splits).model
    with pytest.raises(BeliefnetsError, match="unit is bernoulli there and gaussian here"):
        fit(TINY["harmonium"], splits, start)
    with pytest.raises(BeliefnetsError, match="a rbm where this job has a dbn"):
        fit(TINY["dbn"], splits, start)


@pytest.mark.parametrize(
    ("overrides", "error"),
    [
        ("model=harmonium model.visible_unit=gaussian", "both gaussian"),
        ("model=harmonium model.sparsity_target=0.1", "model.sparsity_target needs bernoulli or ted"),
        ("model=dbn_autoencoder model.top.sparsity_target=0.1", "model.top.sparsity_target"),
        ("model=dbn_autoencoder model.layers=[] model.visible_unit=gaussian", "Give model.layers a size"),
        ("model=dbn_autoencoder model.finetune.early_stopping.patience=2", "needs a validation split"),
        ("model=dbn model.up_down.gibbs_steps=[]", "model.up_down.gibbs_steps is empty"),
        ("model=dbn model.labelled_per_class=201", "model.labelled_per_class asks for 201"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, overrides, error):
    cli("train", "logger=none", *overrides.split(), error=error)
