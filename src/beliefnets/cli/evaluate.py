"""Measure a model on new data.

Prints each metric that the model offers, with its unit. A table's labels are in the column that held them in
training, and an image's label is the name of its class's folder.

examples:
  beliefnets evaluate outputs/JOB later_cells.csv
  beliefnets evaluate outputs/JOB test_photos/ -o metrics.json
"""

__all__ = ["add_arguments", "run"]

import json
import math
import warnings
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from beliefnets.cli.options import add_input, add_model, add_output
from beliefnets.errors import BeliefnetsError, NotOfferedError


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, labelled=True)
    add_output(parser, "a .json file to write the metrics to as well")
    parser.add_argument("--unlabelled", action="store_true", help="measure only what needs no labels")


def run(arguments: Namespace) -> None:
    import numpy as np
    import torch

    from beliefnets.cli.answering import answer, batches
    from beliefnets.cli.writing import check_target
    from beliefnets.data.matching import Wanted
    from beliefnets.reporting.measuring import EVALUATION, Tally, print_evaluation
    from beliefnets.storage.atomic import write_text
    from beliefnets.storage.trained import load

    model = load(arguments.model)
    target = check_target(arguments, (".json",), model)
    tally = Tally([] if arguments.unlabelled else model.classes_.tolist(), model.log_partition_doubt)
    basis = model.module.basis()
    for batch in batches(
        arguments, model, Wanted(tally.classes, arguments.label, ignore=arguments.ignore, carry=False)
    ):
        tally.samples += len(batch.x)
        if batch.y is not None:
            with suppress(NotOfferedError):
                tally.add_classified(answer(model.predict_proba, batch), batch.y)
        with suppress(NotOfferedError):
            tally.add("log_density", answer(model.score_samples, batch))
            basis = basis.seeing(torch.tensor(model.schema.to_fractions(batch.x)))
        with suppress(NotOfferedError), warnings.catch_warnings():
            # A missing value adds nothing to the error, so how it was filled in is no news.
            warnings.filterwarnings("ignore", "The model cannot sum out")
            tally.add("sse", np.nan_to_num(answer(model.reconstruct, batch) - batch.x) ** 2)
        if not tally.metrics():
            remedy = "Leave out --unlabelled." if arguments.unlabelled else "Train one that classifies or reconstructs."
            raise BeliefnetsError(f"This model offers nothing to measure here. {remedy}")
    tally.add_basis(basis, model.schema, math.prod(model.shape), pixels=model.schema.modality != "table")
    content = {"model": str(arguments.model), "input": list(map(str, arguments.input)), **tally.content()}
    if target is not None:
        write_text(target, json.dumps(EVALUATION.stamp(content), indent=2, allow_nan=False) + "\n")
    print_evaluation(tally)
