"""Every model on a GPU: a real one where there is one, and a stand-in that keeps CUDA's rules or Apple's."""

import dataclasses
import pkgutil
from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from hydra import compose
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from sklearn.base import clone
from torch import distributed, nn
from torch.nn import functional as F

import beliefnets
from beliefnets import lightning
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.schemas import to_settings
from beliefnets.lightning import DataModule
from beliefnets.models.baselines.networks import CNN
from beliefnets.training.strategy import JobStrategy
from beliefnets.training.trainer import make_trainer, quietly
from tests.lightning import small
from tests.pretended_gpu import GPU, MPS, pretended_gpu
from tests.ranks import CASES, outcome_of
from tests.steps import before_steps
from tests.tiny import CONFIGS, tiny

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning", "ignore::beliefnets.BeliefnetsWarning")
SILENT = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
# A step for each stage of any model, and one validation.
BRIEF = {"max_steps": 4, "val_check_interval": 4, "check_val_every_n_epoch": None, "num_sanity_val_steps": 0}


@pytest.fixture(autouse=True)
def _torchs_defaults(monkeypatch):
    """A Trainer's ``deterministic`` holds for the whole process."""
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def group_of_one(monkeypatch):
    """Starts a process group, in which a stock ``ddp`` makes its collectives though it has only one process."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    yield partial(distributed.init_process_group, store=distributed.HashStore(), rank=0, world_size=1)
    distributed.destroy_process_group()


def job_of(name, folds=0):
    HydraApp()
    settings = to_settings(compose("config", tiny(name)))
    module = pkgutil.resolve_name(settings.model._target_)
    return module(calibration_folds=folds, **dataclasses.asdict(settings.model)), DataModule(settings.data)


def use(trainer, module, data):
    """Fits and tests. Gives the weights and the metrics."""
    trainer.fit(module, data)
    (metrics,) = trainer.test(module, data, verbose=False)
    return module.to_model().module.state_dict(), metrics


def stock_ddp(accelerator):
    callbacks = [EarlyStopping("validation/loss"), ModelCheckpoint(monitor="validation/loss")]
    options = {"strategy": "ddp", "devices": 1, "deterministic": True, "callbacks": callbacks}
    return pl.Trainer(accelerator=accelerator, **options, **SILENT, **BRIEF)


def differentiated(function, x):
    function(x.requires_grad_()).sum().backward()


@pytest.mark.parametrize(
    ("device", "mistake", "message"),
    [
        (GPU, lambda x: x + torch.ones(4), "mixes CPU and GPU"),
        (GPU, lambda x: distributed.all_reduce(x.cpu()), "takes no CPU tensor"),
        (GPU, lambda x: distributed.broadcast_object_list([{"x": x}]), "its sender's GPU"),
        (GPU, lambda x: F.cross_entropy(x, x[:, 0].long() * 0), "nll_loss2d_forward has no deterministic"),
        (GPU, lambda x: x.median(1), "median has no deterministic"),
        (GPU, partial(differentiated, nn.AdaptiveAvgPool2d(3)), "pool2d_backward has no deterministic"),
        (GPU, partial(differentiated, lambda x: F.pad(x, [1] * 4, "reflect").cpu()), "pad2d_backward has no determ"),
        (GPU, lambda x: F.conv2d(x, x), "in TF32"),
        (MPS, lambda x: x.double(), "float64"),
        (MPS, lambda x: x.cpu().double().to(MPS), "float64"),
        (MPS, lambda x: torch.zeros(2, dtype=torch.float64, device=MPS), "float64"),
    ],
)
def test_the_stand_in_refuses_what_a_gpu_would_refuse_or_round(device, mistake, message):
    with pretended_gpu(device), pytest.raises(AssertionError, match=message):
        mistake(torch.ones(2, 3, 4, 4, device=device))


@pytest.mark.parametrize("name", CONFIGS)
def test_every_model_keeps_cudas_rules_under_a_stock_deterministic_ddp(name, group_of_one):
    group_of_one("gloo")
    module, data = job_of(name, folds=2 * (name == "pbn_convolutional"))
    with pretended_gpu() as gpu:
        state, metrics = use(stock_ddp("gpu"), module, data)
        assert all(tensor.is_cpu for tensor in state.values())
    assert gpu.operations > 0
    assert torch.tensor([*metrics.values()]).isfinite().all()


def test_a_model_with_no_parameters_resumes_under_a_stock_ddp(group_of_one):
    group_of_one("gloo")
    (first := stock_ddp("cpu")).fit(*(job := job_of("pca")))
    stock_ddp("cpu").fit(*(again := job_of("pca")), ckpt_path=first.checkpoint_callback.best_model_path)
    small.assert_same_model(again[0].to_model(), job[0].to_model())
    assert not [*job[0].parameters(), *again[0].parameters()]


@pytest.mark.parametrize("case", ["calibrated", "dbn", "reweighted", "tempered", "pca"])
def test_a_job_keeps_cudas_rules(case, tmp_path):
    with pretended_gpu() as gpu:
        outcome = outcome_of(case, JobStrategy(GPU), noise=True, folder=tmp_path)
        assert all(tensor.is_cpu for tensor in outcome["state"].values())
    assert gpu.operations > 0


@pytest.mark.parametrize("name", ["TunedPBNModule", "GenerativePBNModule"])
def test_a_table_with_gaps_is_where_a_gpu_needs_it(name):
    frame = pd.DataFrame(torch.randn(60, 3).numpy(), columns=list("abc")).assign(site=["n", "s", None] * 20, fault=0)
    data = DataModule.from_arrays(frame.assign(a=frame.a.mask(frame.index % 5 == 0)), [0, 1] * 30, validation=0.2)
    module = getattr(lightning, name)(calibration_folds=2, **{"steps": 3} if name == "GenerativePBNModule" else {})
    with pretended_gpu() as gpu, quietly():
        (trainer := make_trainer(data, JobStrategy(GPU))).fit(module, data)
        assert "test/false_alarms" in trainer.test(module, data, verbose=False)[0]
    assert gpu.operations > 0


@pytest.mark.parametrize("case", ["rbm", "dbn_autoencoder"])
def test_no_step_waits_for_the_gpu(case, monkeypatch):
    steps = []
    with pretended_gpu() as gpu:
        before_steps(lambda stage: steps.append(((stage, stage.epoch), gpu.waits)), monkeypatch.setattr)
        outcome_of(case, JobStrategy(GPU), noise=True)
    waits = [after - before for (epoch, before), (same, after) in pairwise(steps) if same == epoch]
    # A curve's first value makes its running mean, and moves that to the GPU.
    assert sum(map(bool, waits)) <= 1 < len(waits)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_plain_trainer_on_a_mac_puts_nothing_on_mps(name):
    module, data = job_of(name)
    with pretended_gpu(MPS) as gpu:
        trainer = pl.Trainer(enable_checkpointing=False, **SILENT, **BRIEF | {"max_steps": 1})
        assert trainer.strategy.root_device == MPS
        trainer.fit(module, data)
    assert (trainer.global_step, gpu.operations) == (1, 0)


def test_a_mac_gives_the_cpus_numbers_and_resumes_and_tests_its_checkpoints():
    def outcome():
        module, data = small.module("HarmoniumModule"), small.digits()
        first = pl.Trainer(max_epochs=1, **SILENT)
        found = use(first, module, data), first.predict(module, data)
        path = first.checkpoint_callback.best_model_path
        tested = pl.Trainer(**SILENT).test(type(module).load_from_checkpoint(path), data, verbose=False)
        pl.Trainer(max_epochs=2, **SILENT).fit(module := small.module("HarmoniumModule"), data, ckpt_path=path)
        return found, tested, module.to_model().module.state_dict()

    with pretended_gpu(MPS):
        on_mac = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pl, "Trainer", partial(pl.Trainer, accelerator="cpu"))
        torch.testing.assert_close(on_mac, outcome(), rtol=0, atol=0)


def own_network_on(device):
    """All that the PBN of a user's network computes."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 1, 4, 2, 1), nn.PReLU(), nn.Flatten(), nn.Linear(9, 3)).to(device)
    pbn, x = beliefnets.PBN(network, "truncated_gaussian"), torch.rand(4, 1, 6, 6)
    density, reconstruction = pbn.log_prob(x.to(device)), pbn.reconstruct(x.to(device))
    gradient = torch.autograd.grad(density.sum() + reconstruction.sum(), network[0].weight)[0]
    samples = beliefnets.PBN(network, "real").sample(2, shape=x.shape[1:], generator=torch.Generator().manual_seed(0))
    codes = torch.as_tensor(beliefnets.dual(network, "real", torch.rand(30, 1, 6, 6)).transform(x))
    assert all(tensor.device.type == device.type for tensor in (density, reconstruction, gradient, samples))
    return [tensor.detach().cpu() for tensor in (density, reconstruction, gradient, samples, codes)]


@pytest.mark.parametrize("device", [GPU, MPS], ids=str)
def test_a_users_own_network_keeps_the_gpus_rules(device):
    with pretended_gpu(device):
        found = own_network_on(device)
    torch.testing.assert_close(found, own_network_on(torch.device("cpu")), rtol=1e-4, atol=1e-4)


def estimator_case(name):
    """An estimator for the GPU, its data, and the methods that answer there."""
    table, y = torch.randn(60, 4).double().numpy(), torch.arange(60).numpy() % 2
    table[::7, 0], usual = torch.nan, {"calibration_folds": 2, "random_state": 0, "device": "cuda:0"}
    classifier, classifying = beliefnets.PBNClassifier(**usual), ("predict_proba", "predict_set", "novelty_p_values")
    return {
        "table": (classifier, table, y, (*classifying, "score_samples", "transform")),
        "images": (classifier, torch.rand(60, 8, 8).numpy(), y, (*classifying, "score_samples", "transform")),
        "series": (clone(classifier).set_params(modality="series"), torch.randn(60, 20).numpy(), y, classifying),
        "regression": (beliefnets.PBNRegressor(**usual), table, table[:, 1], ("predict", "predict_interval")),
        "rbm": (beliefnets.RBM(3, epochs=1, device="cuda:0"), 1.0 * (table[:, 1:] > 0), y, ("transform",)),
    }[name]


@pytest.mark.parametrize("name", ["table", "images", "series", "regression", "rbm"])
@pytest.mark.parametrize("place", [pretended_gpu, pytest.param(nullcontext, marks=pytest.mark.gpu)])
def test_an_estimator_answers_on_its_device_as_on_the_cpu(name, place):
    estimator, x, y, methods = estimator_case(name)
    with place() as gpu:
        model = estimator.fit(x, y).model_
        model.device, before = estimator.device, gpu.operations if gpu else 0
        found = [getattr(model, method)(x) for method in methods]
        assert gpu is None or gpu.operations > before
        assert all(tensor.is_cpu for tensor in model.module.state_dict().values())
    model.device = "cpu"
    torch.testing.assert_close(found, [getattr(model, method)(x) for method in methods], rtol=1e-4, atol=1e-4)


def test_a_gpus_copy_of_the_model_follows_further_learning():
    estimator, x, *_ = estimator_case("rbm")
    with pretended_gpu():
        before, after = estimator.fit(x).transform(x), estimator.partial_fit(x).transform(x)
    assert (before != after).any()
    torch.testing.assert_close(after, estimator.set_params(device="cpu").transform(x))


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "CUDA GPUs"), ("mps", "Give cpu, cuda")])
def test_a_device_that_is_not_there_is_refused_by_name(device, message, cli, tmp_path):
    estimator, x, *_ = estimator_case("rbm")
    with pytest.raises(beliefnets.BeliefnetsError, match=message):
        estimator.set_params(device=device).fit(x)
    estimator.set_params(device="cpu").fit(x).save(tmp_path / "model.pt")
    cli("encode", tmp_path / "model.pt", "x.npy", "--device", device, error=message)


@pytest.mark.gpu
def test_a_users_own_network_on_a_gpu_matches_the_cpu():
    torch.testing.assert_close(own_network_on(GPU), own_network_on(torch.device("cpu")), rtol=1e-2, atol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CONFIGS)
def test_a_stock_deterministic_ddp_repeats_itself_on_a_gpu(name, group_of_one):
    group_of_one("nccl")
    torch.testing.assert_close(*(use(stock_ddp("gpu"), *job_of(name)) for _ in range(2)), rtol=0, atol=0)


@pytest.mark.gpu
def test_a_gpus_convolutions_keep_all_of_float32():
    """TF32 keeps ten bits, and would be wrong by about 5e-4 of the codes' size."""
    cnn, x = CNN((32, 32, 3), [64, 64], 5, 16, 2), torch.rand(64, 32 * 32 * 3)
    for weight in cnn.parameters():
        nn.init.normal_(weight, std=0.05)
    found, exact = cnn.to(GPU).encode(x.to(GPU)).cpu(), cnn.cpu().double().encode(x.double())
    assert (found - exact).norm() < 5e-5 * exact.norm()


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_matches_the_cpu(case):
    ours, theirs = outcome_of(case, JobStrategy(GPU)), outcome_of(case, JobStrategy())
    torch.testing.assert_close(ours["curves"], theirs["curves"], rtol=1e-2, atol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CONFIGS)
def test_a_job_on_a_gpu_leaves_files_for_the_cpu(name, train):
    run = train(*tiny(name), "trainer=gpu")
    assert run.result()["device"]["type"] == "cuda"
    for path in run.folder.rglob("*.pt"):
        assert all(tensor.is_cpu for tensor in torch.load(path)["state"].values())
    model = beliefnets.load(run.folder)
    assert len((model.predict if "test/error" in run.result()["metrics"] else model.transform)(torch.rand(2, 196))) == 2
