"""A model's page: its quality on some rows, which columns matter, and what the intake decided."""

__all__ = ["PAGE_FILE", "write_page"]

from importlib import resources
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from beliefnets.errors import printable
from beliefnets.evaluation import Outcomes
from beliefnets.inference.sampling import TARGET_MEAN
from beliefnets.inference.trained import TrainedModel
from beliefnets.metrics import Metrics
from beliefnets.reporting.model_page.parts import Chart, Line, Section, Table, number, percent
from beliefnets.storage.atomic import write_text
from beliefnets.version import __version__

PAGE_FILE = "model.html"
_MOST_COLUMNS, _MOST_NAMES = 20, 60


def write_page(path: Path, model: TrainedModel, outcomes: Outcomes | None, metrics: Metrics, source: str) -> None:
    """``metrics`` are of the same rows as ``outcomes``, and ``source`` says which those are."""
    if outcomes is None:
        sections = [_without_answers(model, metrics, source)]
    elif model.schema.target == "number":
        sections = _quantity(model, outcomes, metrics, source)
    else:
        from beliefnets.reporting.model_page.classes import class_sections  # scikit-learn is slow to import

        sections = class_sections(model, outcomes, source)
    if outcomes is not None and (shares := getattr(model, "feature_importances_", None)) is not None:
        sections.append(_columns(model.feature_names_, shares))
    if notes := _intake(model):
        sections.append(notes)
    title = f"A model of “{model.schema.label}”" if model.schema.label else "A model of your data"
    footer = f"The model is {model.origin.get('model', model.module.kind)}. beliefnets {__version__} wrote this page."
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["plain"] = printable
    template = environment.from_string((resources.files(__package__) / "page.html.jinja").read_text("utf-8"))
    write_text(path, template.render(title=title, sections=sections, footer=footer))


def _without_answers(model: TrainedModel, metrics: Metrics, source: str) -> Section:
    if model.schema.target != "none":
        return Section("How good it is", ["No rows were held out with a label, so this was not measured."])
    paragraphs = ["The model has no label to predict. It describes what ordinary cases look like."]
    if alarms := metrics.get("false_alarms"):
        paragraphs.append(
            f"Asked to flag 5% of ordinary cases as odd, it flagged {percent(alarms.value)} of the {source}."
        )
    if density := metrics.get("log_density"):
        paragraphs.append(
            f"The mean log-density of the {source} is {number(density.value)}. Higher is better, and the figure "
            "compares only with that of another model of the same columns."
        )
    return Section("What it does", paragraphs)


def _quantity(model: TrainedModel, outcomes: Outcomes, metrics: Metrics, source: str) -> list[Section]:
    predicted, y = outcomes.answers.numpy(), outcomes.y.numpy()
    usual = model.origin.get(TARGET_MEAN, y.mean())
    errors, plain = predicted - y, usual - y
    mean_errors, squares = ([np.mean(np.abs(own) ** power) for own in (errors, plain)] for power in (1, 2))
    gains = np.abs(plain) - np.abs(errors)
    verdict = "better" if gains.mean() > 2 * gains.std() / max(1, len(y) - 1) ** 0.5 else "not clearly better"
    paragraphs = [
        f"On {len(y):,} {source}, the model's answer was off by {number(mean_errors[0])} on average. Always answering "
        f"{number(usual)}, the mean in training, would be off by {number(mean_errors[1])}. The model is {verdict} "
        "than that."
    ]
    if y.var():
        paragraphs.append(
            f"Its R² is {1 - squares[0] / y.var():.3f}. That is the share of the differences between the cases, "
            "measured by their squares, that it accounts for. A perfect model has 1, and a useless one 0 or less."
        )
    if coverage := metrics.get("coverage"):
        paragraphs.append(
            f"It can also give a range that should hold the true value nine times in ten. Here that range held it in "
            f"{percent(coverage.value)} of the cases."
        )
    rows = [
        ["Mean error", *map(number, mean_errors)],
        ["Half of the errors are below", *(number(np.median(np.abs(own))) for own in (errors, plain))],
        ["Root mean square error, in which large errors count more", *(number(own**0.5) for own in squares)],
    ]
    ends = np.array([min(y.min(), predicted.min()), max(y.max(), predicted.max())])
    against = [Line("Exactly right", ends, ends, "guide"), Line("A case", predicted, y, "dots")]
    left = [Line("Exactly right", ends, 0 * ends, "guide"), Line("A case", predicted, -errors, "dots")]
    charts = [
        Chart("Answers and truth", "Nearer to the dashed line is better.", "Predicted", "True", against, False),
        Chart("Residuals", "A slope or a bend is a systematic error.", "Predicted", "True less predicted", left, False),
    ]
    return [
        Section("How good it is", paragraphs, [Table(["", "The model", "Always the mean"], rows)]),
        Section("Where it errs", ["Each dot is one case. Of many cases, only some are drawn."], charts=charts),
    ]


def _columns(names: list[str], shares: np.ndarray) -> Section:
    title, order = "Which columns matter", np.argsort(-shares, kind="stable")[:_MOST_COLUMNS]
    if not shares.any():
        return Section(title, ["No column changes the model's answers."])
    words = (
        "A column's share says how far the model's answers move when that column's value is swapped for a usual one. "
        "It shows what the model relies on, and not what causes what. Columns that say the same thing share the credit."
    )
    more = f" These are the first {len(order)} of {len(names):,}." * (len(order) < len(names))
    rows = [[names[place], percent(shares[place])] for place in order]
    return Section(title, [words + more], [Table(["Column", "Share"], rows, bars=shares[order] / shares.max())])


def _intake(model: TrainedModel) -> Section | None:
    rows = []
    for heading, note in model.origin.get("chosen", {}).items():
        if not heading.startswith("model."):
            names = note if isinstance(note, list) else [note]
            more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
            rows.append([heading[:1].upper() + heading[1:], ", ".join(map(str, names[:_MOST_NAMES])) + more])
    words = "These choices were made from the training data, and every later file is read by them."
    return Section("How the data was read", [words], [Table(["What", "Found"], rows, 2)]) if rows else None
