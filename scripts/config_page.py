"""Writes the reference of every config key, from the dataclasses in beliefnets.settings and their docstrings."""

import ast
import dataclasses
import functools
import inspect
import itertools
import json
import re
from pathlib import Path

from beliefnets.settings import (
    baselines,
    boltzmann,
    convolutional,
    descent,
    faces,
    files,
    job,
    loggers,
    mnist,
    pbn,
    search,
    series,
    studies,
    trainer,
)
from beliefnets.settings.options import changed_keys
from beliefnets.settings.rules import Settings

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference" / "config.md"
OPENING = """# Config keys

<!-- scripts/config_page.py writes this page from the docstrings in src/beliefnets/settings. -->

Give a key as `seed=1`, `data.validation=0.2` or `model.optimizer.learning_rate=0.1`. In Python, the keys under `model`
are the arguments of a LightningModule, and an estimator's `options`. A key that is null is mostly chosen from the data,
and the job prints that choice. [The glossary](glossary.md) explains the terms.

Each group, such as `model`, also has the key `name`, which says which choice ran. `model._target_` may name your own
subclass of the model's LightningModule. `beliefnets train --list` also shows the experiments' presets.
"""
# A class alone is a choice of its group. Any other section has a title.
CHAPTERS = {
    "The job": [("Top-level keys", job.JobSettings), ("`report`", job.ReportSettings)],
    "Data": [
        ("Every data set", job.DataSettings),
        ("`data.augmentation`", job.Augmentation),
        ("Your own files", files.FileData),
        *(
            files.TableData,
            files.FolderData,
            series.SeriesData,
            mnist.Mnist389r,
            mnist.Mnist,
            mnist.FashionMnist,
            mnist.BinarizedMnist,
        ),
        ("Faces", faces.Faces),
        *(faces.OrlFaces, faces.ArFaces),
    ],
    "PBNs": [
        convolutional.ConvolutionalPbn,
        pbn.TunedPbn,
        series.SeriesPbn,
        ("Every CSFM", pbn.Pbn),
        *(pbn.GenerativePbn, pbn.AutoencoderPbn, pbn.DeterministicPbn, pbn.CombinedPbn),
        ("A stage of a PBN", pbn.PbnStage),
        ("Joint training", pbn.Joint),
    ],
    "RBMs and DBNs": [
        ("Every model of RBMs", boltzmann.Boltzmann),
        *(boltzmann.Rbm, boltzmann.Harmonium),
        ("Every DBN", boltzmann.Deep),
        *(boltzmann.Dbn, boltzmann.DbnAutoencoder),
        ("Contrastive divergence", boltzmann.Contrastive),
        ("Annealing", boltzmann.Annealing),
        ("Up-down", boltzmann.UpDown),
        ("Reweighted wake-sleep", boltzmann.Reweighted),
        ("Fine-tuning", boltzmann.FineTuning),
    ],
    "Baselines": [
        *(boltzmann.Pca, baselines.Gmm, baselines.Svm, baselines.Dnn, baselines.Cnn),
        ("Back-propagation", baselines.BackPropagation),
    ],
    "Optimisation": [
        ("Gradient descent", descent.Descent),
        ("Optimiser", descent.Optimizer),
        ("Schedule", descent.Schedule),
        ("Early stopping", descent.EarlyStopping),
    ],
    "Running": [
        ("`trainer`", trainer.TrainerSettings),
        *(trainer.GpuTrainer, trainer.DdpTrainer),
        ("`logger`", loggers.LoggerSettings),
        ("`hydra.sweeper` with `hydra/sweeper=optuna`", search.SearchSettings),
    ],
    "Studies": [studies.Activations, studies.ToyDensity, studies.Asymptotics, studies.Reconstruction],
}
# The docstrings of these are for the authors of plug-ins.
BASES = job.DataSettings, descent.Descent


def titled(section):
    return section if isinstance(section, tuple) else (f"`{section.config_group}={section.name}`", section)


TITLES = {kind: title for sections in CHAPTERS.values() for title, kind in map(titled, sections)}


def link(kind):
    return f"[{TITLES[kind]}](#{re.sub(r'[^a-z0-9_ -]', '', TITLES[kind].lower()).replace(' ', '-')})"


@functools.cache
def own_meanings(kind):
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        key.target.id: " ".join(after.value.value.split())
        for key, after in itertools.pairwise(definition.body)
        if isinstance(key, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def meaning(kind, name):
    for base in kind.__mro__[:-1]:
        if name in own_meanings(base):
            return own_meanings(base)[name]
    if name in trainer.NO_EFFECT and kind is trainer.TrainerSettings:
        return f"This is refused. {trainer.NO_EFFECT[name]}"
    if kind is trainer.TrainerSettings:
        return "The argument of Lightning's Trainer."
    raise ValueError(f"{kind.__name__}.{name} has no docstring.")


def shown(value):
    return f"`{value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}`"


def entry(kind, field):
    value, limits, text = getattr(kind(), field.name), field.metadata, meaning(kind, field.name)
    if isinstance(value, Settings) and type(value) in TITLES:
        changed = changed_keys(type(value)(), value, field.name)
        facts = [f"has the keys of {link(type(value))}", *(f"`{key}` is {shown(new)}" for key, new in changed.items())]
    elif isinstance(value, Settings):
        facts = ["a group"]
    else:
        facts = [f"default {shown(value)}"]
        facts += [f"one of {', '.join(map(shown, limits['choices']))}"] if "choices" in limits else []
        facts += [f"{name.replace('_', ' ')} {bound:,}" for name, bound in limits.items() if name != "choices"]
    return f"- **`{field.name}`** ({'; '.join(facts)}). {text}"


def section(kind):
    bases = [base for base in kind.__mro__[1:] if base in TITLES]
    declared = [base for base in kind.__mro__ if base not in bases and not any(issubclass(b, base) for b in bases)]
    own = {name for base in declared for name in inspect.get_annotations(base)}
    own -= {"name", "_target_"} if hasattr(kind, "config_group") else set()
    parts = [f"### {TITLES[kind]}", "" if kind in BASES else inspect.getdoc(kind)]
    parts += [f"It also takes the keys under {', '.join(map(link, bases))}."] if bases else []
    parts += ["\n".join(entry(kind, field) for field in dataclasses.fields(kind) if field.name in own)]
    return "\n\n".join(filter(None, parts))


def written():
    parts = [OPENING.strip()]
    for chapter, sections in CHAPTERS.items():
        parts += [f"## {chapter}", *(section(kind) for _, kind in map(titled, sections))]
    return "\n\n".join(parts).replace("``", "`") + "\n"


if __name__ == "__main__":
    PAGE.write_text(written(), encoding="utf-8")
