"""Draw why a model answers as it does, for series, sounds and images.

Writes one picture for each input into a folder. It shows the input, which parts of it spoke for the answer or against
it, and which parts look strange, such as a defect. For a table, use `beliefnets predict --why`.

examples:
  beliefnets explain outputs/JOB new_clips/ -o pictures
  beliefnets explain outputs/JOB tile_17.png tile_18.png -o pictures
"""

__all__ = ["add_arguments", "run"]

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefnets.cli.options import add_input, add_model
from beliefnets.errors import BeliefnetsError, NotOfferedError, warn

if TYPE_CHECKING:
    from beliefnets.inference.trained import TrainedModel


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where the pictures go")
    parser.add_argument("--most", type=int, default=100, metavar="N", help="draw the first N inputs (default: 100)")


def run(arguments: Namespace) -> None:
    from beliefnets.cli.inference import batches, locating_refusal
    from beliefnets.inference.trained import load
    from beliefnets.reporting.explanations import draw_image, draw_series
    from beliefnets.reporting.pictures import save_picture
    from beliefnets.reporting.report.drawing import drawing_style

    model, folder, count = load(arguments.model), arguments.output.expanduser(), 0
    if model.schema.modality not in ("series", "image"):
        raise BeliefnetsError(
            "This model is not of series, sounds or images. For a table, use `beliefnets predict --why`."
        )
    if arguments.most < 1:
        raise BeliefnetsError(f"--most is {arguments.most}. Ask for at least 1.")
    if folder.is_file():
        raise BeliefnetsError(f"{folder} is a file. Name a folder.")
    for source in arguments.input:
        if folder.resolve().is_relative_to(source.resolve()) or (
            model.schema.modality == "image" and source.is_file() and folder.resolve() == source.resolve().parent
        ):
            raise BeliefnetsError(f"The pictures in {folder} would be among the inputs. Name another folder.")
    for batch in batches(arguments, model):
        x = batch.x[: arguments.most - count]
        with locating_refusal(model.score_samples, batch):
            reasons, oddness, verdicts = (
                _offered(model.contributions, x),
                _offered(model.explain, x),
                _verdicts(model, x),
            )
        if reasons is None and oddness is None:
            raise BeliefnetsError("This model has nothing to draw. Train model=pbn_convolutional, or a classifier.")
        names = next(iter(batch.carried.values()), [""] * len(x))
        for row, name in enumerate(names[: len(x)]):
            count += 1
            own, odd = (None if part is None else part[row] for part in (reasons, oddness))
            title = name or f"Input {count}", verdicts[row]
            with drawing_style():
                if model.schema.modality == "series":
                    figure = draw_series(x[row], own, odd, batch.times[row], model.schema, title)
                else:
                    figure = draw_image(model.schema.to_fractions(x[row]), own, odd, model.shape, title)
                stem = re.sub(r"\W+", "_", Path(name).stem if "file" in batch.carried else name)[:60]
                folder.mkdir(parents=True, exist_ok=True)
                save_picture(figure, folder / f"{count:04d}{'_' * bool(stem)}{stem}.png")
        if len(x) < len(batch.x):
            warn(f"Only the first {count:,} inputs were drawn. Raise --most to get more.")
            break
    print(f"Drew {count:,} {'picture' if count == 1 else 'pictures'} in {folder}.", file=sys.stderr)


def _offered(method: Callable[[Any], Any], x: Any) -> Any:
    try:
        return method(x)
    except NotOfferedError:
        return None


def _verdicts(model: "TrainedModel", x: Any) -> list[str]:
    """The answer to each input, and its p-value of novelty, in words."""
    found: list[list[str]] = [[] for _ in x]
    if model.schema.target == "number":
        found = [[f"Predicted: {value:.4g}"] for value in model.predict(x)]
    elif len(model.classes_) > 1 and (probabilities := _offered(model.predict_proba, x)) is not None:
        found = [[f"Predicted: {model.classes_[own.argmax()]} (probability {own.max():.2f})"] for own in probabilities]
    if (p_values := _offered(model.novelty_p_values, x)) is not None:
        found = [[*own, f"{p:.0%} of ordinary inputs look as strange"] for own, p in zip(found, p_values, strict=True)]
    return [". ".join(own) for own in found]
