"""Two real processes train every model, and are compared with each other and with one process.

The comparisons are few tests, because each worker of a parallel pytest would train the models anew for its own.
"""

import pytest
import torch

from beliefnets.data.splits import Split, seeded_generator
from beliefnets.training.batches import Batches
from beliefnets.training.collectives import own_stream
from beliefnets.training.strategy import JobStrategy
from tests.processes import start
from tests.ranks import CASES, RESUMED, outcome_of, train_as_rank


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_two_processes_agree_exactly_and_match_one(accelerator, subtests):
    if accelerator == "gpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    members = [start(train_as_rank, rank, accelerator, GLOO_SOCKET_IFNAME="lo") for rank in range(2)]
    alone = {case: outcome_of(case, JobStrategy()) for case in CASES}
    for code, output in [member.end() for member in members]:
        assert code == 0, output
    first, second = (torch.load(f"rank{rank}.pt") for rank in range(2))
    rounding = 1e-4 if accelerator == "cpu" else 1e-2

    for case in first:
        with subtests.test(f"both ranks: {case}"):
            torch.testing.assert_close(first[case], second[case], rtol=0, atol=0)
    for case in CASES:
        # Rounding can swap two scores of an untrained model, and an AUC then jumps.
        for outcome in (first[case], alone[case]):
            outcome["metrics"] = {key: value for key, value in outcome["metrics"].items() if not key.endswith("/auc")}
        with subtests.test(f"as one process: {case}"):
            torch.testing.assert_close(first[case], alone[case], rtol=rounding, atol=rounding)
    loose = first["pbn_generative with noise"], outcome_of("pbn_generative", JobStrategy(), noise=True)
    networks = ({name: value for name, value in one["state"].items() if "mixtures" not in name} for one in loose)
    torch.testing.assert_close(*networks, rtol=rounding, atol=rounding)
    # 3 classes of 7 test samples, which two processes cannot halve.
    assert sum(map(sum, first["dbn"]["confusion"]["test"])) == 21
    (weight,) = (name for name in first["rbm"]["state"] if name.endswith("model.weight"))
    assert not first["rbm"]["state"][weight].equal(first["rbm with noise"]["state"][weight])

    assert [first[f"{case} resumed"].pop("steps") for case in RESUMED] == [3, 3, 2]
    assert first["cache 0"].pop("steps") - first["cache 1"].pop("steps") == 9
    same = {f"{case} resumed": f"{case} with noise" for case in RESUMED} | {"cache 1": "dbn with noise"}
    for ours, theirs in same.items():
        exact = 0 if accelerator == "cpu" else rounding
        torch.testing.assert_close(first[ours], first[theirs], rtol=exact, atol=exact)


@pytest.mark.parametrize(("rows", "size"), [(11, 2), (7, 3), (2, 3)])
def test_the_shares_of_a_batch_give_its_mean(rows, size):
    split = Split(torch.rand(rows, 1))
    batches = [next(iter(Batches(split, JobStrategy("cpu", rank, size)))) for rank in range(size)]
    assert sum(batch.x.mean() * batch.weight / batch.whole for batch in batches) == pytest.approx(split.x.mean())


def test_each_process_has_noise_of_its_own():
    draws = {
        torch.rand((), generator=own_stream(seeded_generator(0), torch.device("cpu"), rank)).item() for rank in range(3)
    }
    assert len(draws) == 3
