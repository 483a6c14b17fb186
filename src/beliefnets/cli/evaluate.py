"""Measure a model on new data.

Prints each metric that the model offers, with its unit. A table's labels are in the column that held them in
training, and an image's label is the name of its class's folder.

examples:
  beliefnets evaluate outputs/JOB later_cells.csv
  beliefnets evaluate outputs/JOB test_photos/ -o metrics.json
  beliefnets evaluate outputs/JOB later_cells.csv -o page.html
"""

__all__ = ["add_arguments", "run"]

import json
import math
import statistics
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from beliefnets.cli.options import add_input, add_model, add_output
from beliefnets.errors import BeliefnetsError, printable, warn
from beliefnets.metrics import METRICS, Metric, Metrics, class_errors, majority_error, wilson_interval
from beliefnets.storage.formats import Format

if TYPE_CHECKING:
    from beliefnets.evaluation import Outcomes
    from beliefnets.inference.trained import TrainedModel

_FORMAT = Format("evaluation", 1)
_MEANS = "auc", "log_loss", "rmse", "mae", "r2", "coverage", "log_density", "bits_per_dim", "sse"
_EXPLAINED = "error_low", "error_high", "balanced_error", "majority_error", "r2", "coverage"
_MOST_TABULATED = 20


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, labelled=True)
    add_output(parser, "a .json file for the metrics, or an .html file for a page that anyone can read")
    parser.add_argument("--unlabelled", action="store_true", help="measure only what needs no labels")


def run(arguments: Namespace) -> None:
    from beliefnets.cli.writing import check_target
    from beliefnets.inference.trained import load
    from beliefnets.storage.atomic import write_text
    from beliefnets.storage.reliability import warning_message

    model = load(arguments.model)
    target = check_target(arguments, (".json", ".html"), model)
    classes = [] if arguments.unlabelled else model.classes_.tolist()
    samples, found, confusion, outcomes = _measure(arguments, model, classes)
    metrics = {} if confusion is None else _errors(found["error"].value, confusion)
    metrics |= {name: found[name] for name in _MEANS if name in found}
    if not metrics:
        remedy = "Leave out --unlabelled." if arguments.unlabelled else "Train one that classifies or reconstructs."
        raise BeliefnetsError(f"This model offers nothing to measure here. {remedy}")
    content: dict[str, Any] = {
        "model": str(arguments.model),
        "input": list(map(str, arguments.input)),
        "samples": samples,
        "metrics": {name: metric.value for name, metric in metrics.items()},
        "units": {name: metric.unit for name, metric in metrics.items()},
        "classes": classes,
        "confusion": confusion,
        "bases": {name: metric.basis for name, metric in metrics.items() if metric.basis},
        "bounds": [name for name, metric in metrics.items() if metric.is_bound],
    }
    if (warning := model.log_partition_doubt) and content["bases"]:
        content["unreliable"] = dict.fromkeys(content["bases"], warning)
        warn(warning_message(warning))
    if confusion is not None and len(classes) > 1 and not model.module.is_calibrated:
        warn("This model's probabilities are not calibrated, and nor is its log_loss. Train with calibration_folds=3.")
    if target is not None and target.suffix.lower() == ".html":
        from beliefnets.reporting.model_page.writing import write_page

        write_page(target, model, outcomes, found, f"cases in {', '.join(path.name for path in arguments.input[:3])}")
    elif target is not None:
        write_text(target, json.dumps(_FORMAT.stamp(content), indent=2, allow_nan=False) + "\n")
    _print_metrics(samples, metrics, content.get("unreliable", {}))
    if confusion is not None:
        _print_classes(classes, confusion)


def _measure(
    arguments: Namespace, model: "TrainedModel", classes: list[Any]
) -> tuple[int, Metrics, list[list[int]] | None, "Outcomes | None"]:
    """The number of samples, their metrics, confusion matrix and outcomes. As in a job, pixels run from 0 to 1."""
    import torch

    from beliefnets.cli.inference import batches, locating_refusal
    from beliefnets.data.matching import Wanted
    from beliefnets.data.pixels import PixelScale
    from beliefnets.data.rows import as_rows
    from beliefnets.evaluation import Evaluator, offers, squared_errors
    from beliefnets.inference.answering import input_dtype
    from beliefnets.inference.chains import measure_if_midway
    from beliefnets.models.tabular.table import table_of

    module, schema, scale, samples = model.module, model.schema, PixelScale(model.schema), 0
    measure_if_midway(module, model.origin)
    evaluator = Evaluator(module, len(classes), table=schema if schema.modality == "table" else None, uncalibrated=True)
    sums: list[float] = []

    @torch.no_grad()
    def add(y: Any, rows: Any) -> None:
        """While a refused row is sought, any labels will do."""
        x = scale(schema.blank_codes(as_rows(rows, rows.shape[1:], input_dtype(module), gaps=True)))
        if table_of(module) is None and schema.modality != "series" and x.isnan().any():
            raise BeliefnetsError("It has a missing value. Fill that in.")
        evaluator.add(x, None if y is None else torch.tensor(y[: len(x)]), len(x))
        if offers(module.reconstruct, x):
            sums.append(float(squared_errors(module, x).double().sum()))

    quantity = schema.target == "number" and not arguments.unlabelled
    for batch in batches(
        arguments, model, Wanted(classes, quantity, arguments.label, ignore=arguments.ignore, carry=False)
    ):
        with locating_refusal(partial(add, batch.y), batch):
            add(batch.y, batch.x)
        samples += len(batch.x)
    scale.warn_if_clipped()
    metrics, confusion = evaluator.result()
    if not math.isfinite(sum(sums)):
        warn("The input has a value so large that its square overflows, so sse is left out.")
    elif sums:
        metrics["sse"] = Metric(sum(sums) / samples, METRICS["sse"].unit)
    return samples, metrics, confusion, evaluator.outcomes


def _errors(error: float, confusion: list[list[int]]) -> Metrics:
    sizes, values = [sum(row) for row in confusion], {"error": error}
    values["error_low"], values["error_high"] = wilson_interval(error, sum(sizes))
    values["balanced_error"] = statistics.fmean(class_errors(confusion).values())
    values["majority_error"] = majority_error(sizes)
    return {name: Metric(value, METRICS[name].unit) for name, value in values.items()}


def _print_metrics(samples: int, metrics: Metrics, unreliable: dict[str, str]) -> None:
    """Plain text, in which a line is easy to pick out by its metric's name."""
    notes = {name: f" ({METRICS[name].meaning})" for name in _EXPLAINED}
    notes |= {name: f" (unreliable: {printable(cause)})" for name, cause in unreliable.items()}
    print(f"{'samples':<16}{samples:>12}")
    for name, metric in metrics.items():
        print(f"{name:<16}{metric.value:>12.6g}  {metric.unit}{notes.get(name, '')}")
    if density := metrics.get("log_density"):
        bound = "a variational bound on " if density.is_bound else ""
        print(f"\nThe log_density is {bound}the {printable(density.basis)}.")


def _print_classes(classes: list[Any], confusion: list[list[int]]) -> None:
    from beliefnets.reporting.terminal import recalls

    print("\nrecall, the share of each class that was found:")
    print(*(f"  {printable(line)}" for line in recalls(classes, confusion)), sep="\n")
    if len(classes) > _MOST_TABULATED:
        return
    labels = [str(label) if str(label).isprintable() else repr(label) for label in classes]
    rows = [["true \\ predicted", *labels]]
    rows += ([label, *map(str, counts)] for label, counts in zip(labels, confusion, strict=True))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for first, *cells in rows:
        print(first.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
