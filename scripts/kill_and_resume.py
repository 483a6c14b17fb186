"""Kill jobs with SIGKILL at random moments, resume them, and compare each with an uninterrupted run, bit for bit.

Every command is the real one, in a fork of this process, which saves importing Lightning each time. The jobs are small,
and write checkpoints far more often than by default, so that kills also land in mid-stage and in mid-write.
"""

import argparse
import itertools
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import torch

import beliefnets.experiments.execution.run
import beliefnets.experiments.sweeps.run
import beliefnets.lightning  # noqa: F401
from beliefnets.cli.main import main as command
from beliefnets.storage.launch import LAUNCH_FILE
from beliefnets.storage.results import Result, find_results, read_curves
from beliefnets.training import checkpoints

DATA = "data.train_per_class=40 data.test_per_class=20 data.validation=0.2 logger=csv model.hidden=6"
STACK = "model.layers=[20] model.pretrain.epochs=40 model.top.epochs=40"
JOBS = [
    "model=pbn_autoencoder model.steps=60 model.batch_size=10 model.early_stopping.patience=3 calibration_folds=2",
    "model=pbn_generative model.steps=12 model.batch_size=10 model.init=autoencoder model.autoencoder.steps=40 "
    "model.trace=[0,5] calibration_folds=0",
    "model=pbn_deterministic model.steps=15 model.batch_size=10 model.schedule.name=cosine calibration_folds=0",
    "model=pbn_combined model.members.unit.steps=15 model.members.real.steps=30 calibration_folds=0",
    "model=pbn_tuned model.starts=2 model.joint.steps=40 model.joint.batch_size=10 model.joint.alignment=0.5 "
    "calibration_folds=2",
    "model=pbn_convolutional model.cells=6 model.filters=6 model.steps=60 model.batch_size=20 calibration_folds=2",
    "model=rbm model.persistent=true model.epochs=80",
    "model=harmonium model.epochs=80 model.annealing.steps=100",
    "model=harmonium_reducer model.epochs=80",
    f"model=dbn {STACK} model.up_down.epochs=40 model.labelled_per_class=10",
    f"model=dbn_autoencoder {STACK} model.finetune.epochs=40",
    "model=pca",
    "model=gmm",
    "model=svm",
    "model=dnn model.layers=[20] model.pretrain.epochs=40 model.finetune.epochs=40",
    "model=cnn model.layers=[4] model.epochs=60 model.shift=1",
    f"model=dbn {STACK} trainer.max_epochs=90 callbacks=[early_stopping,model_checkpoint]",
    "model=pbn_autoencoder model.batch_size=10 trainer.max_epochs=20 trainer.accumulate_grad_batches=2 "
    "trainer.gradient_clip_val=1 calibration_folds=2",
    f"-m model=dbn_autoencoder {STACK} model.finetune.epochs=20 model.top.momentum=0.5,0.9",
]


def run(arguments: list[str], folder: Path, kill_after: float | None = None) -> float | None:
    """The seconds that the command worked in its folder, or None if it was killed first."""
    sys.stdout.flush()
    if not (pid := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            command(arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    began = None
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        # Until the folder is claimed there is nothing to lose.
        began = began or ((folder / LAUNCH_FILE).exists() and time.monotonic())
        if began and kill_after is not None and time.monotonic() - began >= kill_after:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
    code = os.waitstatus_to_exitcode(ended[1])
    if code not in (0, -signal.SIGKILL):
        sys.exit(f"This failed: beliefnets {' '.join(arguments)}")
    return None if code else time.monotonic() - began


def state_of(folder: Path) -> str:
    """What a kill has left. Reading a checkpoint that is not whole raises."""
    found = [checkpoints.AtomicCheckpointIO().load_checkpoint(path) for path in folder.rglob("*.ckpt")]
    if any(folder.rglob(".*.partial")):
        return "a file half written"
    return ("no checkpoint", "one checkpoint", "checkpoints of several fits")[min(len(found), 2)]


def are_equal(ours: Path, theirs: Path) -> bool:
    def content(job: Path) -> tuple[object, ...]:
        state = torch.load(job / "model.pt")["state"]
        weights = {name: tensor.numpy().tobytes() for name, tensor in state.items()}
        return weights, Result.read(job).metrics, read_curves(job)

    return [*map(content, find_results(ours))] == [*map(content, find_results(theirs))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=55)
    parser.add_argument("--seed", type=int, default=0, help="of the jobs, and of the moments")
    options = parser.parse_args()
    checkpoints.SECONDS_BETWEEN_WRITES, checkpoints.PAUSE_OVER_COPY = 0.0, 3.0
    moments, left, seconds, equal = random.Random(options.seed), Counter[str](), {}, []

    with tempfile.TemporaryDirectory() as root:
        for trial, (number, job) in enumerate(itertools.cycle(enumerate(JOBS))):
            if left.total() >= options.kills:
                break
            whole, folder = Path(root, f"whole{number}"), Path(root, f"killed{trial}")
            arguments = ["train", *job.split(), *DATA.split(), f"seed={options.seed}"]
            if number not in seconds:
                seconds[number] = run([*arguments, f"hydra.run.dir={whole}", f"hydra.sweep.dir={whole}"], whole)
            arguments += [f"hydra.run.dir={folder}", f"hydra.sweep.dir={folder}"]
            kills = []
            # The first resumption is killed too, unless it is quicker than that.
            while run(arguments, folder, moments.uniform(0, seconds[number]) if len(kills) < 2 else None) is None:
                kills.append(state_of(folder))
                arguments = ["resume", str(folder)]
            if kills:
                left.update(kills)
                equal.append(are_equal(folder, whole))
                print(f"{'equal' if equal[-1] else 'DIFFERENT':<10}{job.split(' model.')[0]:<26}{'; '.join(kills)}")

    print(f"\n{left.total()} kills of {len(equal)} runs, of which {sum(equal)} ended equal. The kills left:")
    for state, count in left.most_common():
        print(f"{count:>5}  {state}")
    sys.exit(not all(equal))


if __name__ == "__main__":
    main()
