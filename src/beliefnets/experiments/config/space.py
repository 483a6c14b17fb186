"""What a search asks for: the keys that it searches, its repeats, and the overrides that all its jobs share."""

__all__ = ["Dimension", "SearchSpace", "dimension_of", "is_search"]

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import cast

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep, Sweep
from omegaconf import DictConfig, OmegaConf

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.errors import plain_config_errors
from beliefnets.experiments.config.grid import check_size, combinations, count_values, swept_values
from beliefnets.experiments.config.hydra_app import HydraApp, JobComposer
from beliefnets.experiments.config.primary import saved_config
from beliefnets.experiments.config.schemas import check_job, check_keys
from beliefnets.settings.job import JobSettings
from beliefnets.settings.mnist import BinarizedMnist
from beliefnets.settings.search import SearchSettings

_REPEATS = "seed", "data.fold"
_HOLD_OUT = "data.validation=0.2"
_DIGITS = 4
"""A value from an interval is rounded to this many, so that it can be read and typed."""


def is_search(config: DictConfig) -> bool:
    return OmegaConf.get_type(config.hydra.sweeper) is SearchSettings


class SearchSpace:
    """Checked when it is made, as far as can be done before the trials are drawn."""

    def __init__(self, hydra: HydraApp, config: DictConfig) -> None:
        self.settings, self._composer = _read_settings(config), JobComposer(hydra, config)
        overrides = hydra.sweep_overrides(config)
        swept = [override for override in overrides if override.is_sweep_override()]
        repeated = [override for override in swept if override.key_or_group in _REPEATS]
        searched = {override.get_key_element(): override for override in swept if override.key_or_group not in _REPEATS}
        if not searched:
            raise BeliefnetsError(
                "There is no key to search. Give one its values, as in 'model.variance_floor=interval(0.05,0.5)'. "
                "seed and data.fold are repeated, and never searched."
            )
        self.dimensions = {key: dimension_of(override) for key, override in searched.items()}
        self.given = {key: override.get_value_string() for key, override in searched.items()}
        size = math.prod(dimension.size for dimension in self.dimensions.values())
        self.n_trials = int(min(self.settings.n_trials, size))
        """No point is tried twice, so a small space has fewer than were asked for."""
        self.repeats, self.repeated = _repeats(repeated, self.n_trials), [str(one.input_line) for one in repeated]
        self.fixed = [str(override.input_line) for override in overrides if not override.is_sweep_override()]
        self.adds_validation = False
        self._hold_out("data.validation" in (override.key_or_group for override in overrides))
        self.example = self._check_extremes()
        """The overrides of one job that the search might run."""

    def overrides(self, params: Mapping[str, str], repeat: int = 0) -> list[str]:
        return [*self.fixed, *(f"{key}={value}" for key, value in params.items()), *self.repeats[repeat]]

    def job(self, overrides: Sequence[str], number: int = 0) -> JobSettings:
        with plain_config_errors():
            settings = check_job(self._composer.compose(overrides, number))
        if settings.study is not None:
            raise BeliefnetsError("A study has no validation metric to search by. Remove study, or hydra/sweeper.")
        if settings.trainer.limit_val_batches == 0:
            raise BeliefnetsError("A search needs the validation set. Remove trainer.limit_val_batches=0.")
        # A plug-in's reader may have a validation set of its own.
        has_own = isinstance(settings.data, BinarizedMnist) or not settings.data.reader.startswith("beliefnets.")
        if not (settings.data.validation or has_own):
            raise BeliefnetsError(f"A search chooses by validation data, and there is none. Give {_HOLD_OUT}.")
        return settings

    def saved(self, params: Mapping[str, str]) -> str:
        """A config of the first repeat. Its interpolations stay, so that it can be run with the others too."""
        config = self._composer.compose(self.overrides(params), 0)
        settings = check_job(config)
        return saved_config(cast(dict[str, object], OmegaConf.to_container(config)), settings, resolved=False)

    def _hold_out(self, is_given: bool) -> None:
        first = {key: dimension.extremes()[0] for key, dimension in self.dimensions.items()}
        try:
            with plain_config_errors():
                data = self._composer.compose(self.overrides(first), 0).data
                self.adds_validation = not (is_given or data.validation or OmegaConf.get_type(data) is BinarizedMnist)
        except BeliefnetsError as error:
            raise self._refusal(error, first) from None
        if self.adds_validation:
            self.fixed.append(_HOLD_OUT)

    def _check_extremes(self) -> list[str]:
        """Each key's extremes must be allowed beside the other keys' lowest values, or beside their highest.

        Only some combinations may be, as when one layer must be smaller than another. The others fail as trials.
        """
        extremes = {key: dimension.extremes() for key, dimension in self.dimensions.items()}
        corners = [{key: values[end] for key, values in extremes.items()} for end in (0, -1)]
        errors: dict[tuple[str, ...], BeliefnetsError | None] = {}

        def error_at(params: dict[str, str]) -> BeliefnetsError | None:
            if (point := tuple(self.overrides(params))) not in errors:
                try:
                    self.job(point)
                    errors[point] = None
                except BeliefnetsError as error:
                    errors[point] = error
            return errors[point]

        for key, value in ((key, value) for key, values in extremes.items() for value in values):
            points = [corner | {key: value} for corner in corners]
            if (error := error_at(points[0])) and error_at(points[1]):
                raise self._refusal(error, points[0])
        example = list(next(point for point, error in errors.items() if error is None))
        for repeat in self.repeats[1:]:
            self.job([*example[: -len(repeat)], *repeat])
        return example

    def _refusal(self, error: BeliefnetsError, params: Mapping[str, str]) -> BeliefnetsError:
        for key in params:
            if str(error).startswith(f"{key.lstrip('+')} "):
                if "converted to Integer" in str(error):
                    return BeliefnetsError(f"{key} takes whole numbers. Search it with range(FIRST,STOP).")
                return BeliefnetsError(f"{key}={self.given[key]} reaches a value that is not allowed. {error}")
        return error


def _read_settings(config: DictConfig) -> SearchSettings:
    if dict(config.hydra.sweep.items_ex(resolve=False))["subdir"] != "${hydra.job.num}":
        raise BeliefnetsError("A search names its jobs' folders by their trials. Remove hydra.sweep.subdir.")
    node = config.hydra.sweeper
    check_keys(node, "hydra.sweeper.")
    settings = SearchSettings(**{key: node[key] for key in node if key != "params"})
    settings.check("hydra.sweeper.")
    return settings


def _repeats(repeated: Sequence[Override], trials: int) -> list[list[str]]:
    for override in (override for override in repeated if override.is_interval_sweep()):
        raise BeliefnetsError(
            f"{override.key_or_group} is repeated, and never searched. List its values: "
            f"'{override.key_or_group}=range(3)'."
        )
    jobs = trials * math.prod(map(count_values, repeated))
    check_size(jobs, "Lower hydra.sweeper.n_trials, or sweep over fewer seeds or folds.")
    return combinations(repeated)


@dataclass(frozen=True)
class Dimension:
    """A sampler draws a number from ``low`` to ``high``, and ``text`` turns that into the value of an override.

    The number is the value itself, or its place among ``choices``, or its place in a range that has an ``origin``.
    """

    low: float
    high: float
    is_whole: bool = True
    log: bool = False
    choices: tuple[str, ...] = ()
    origin: Decimal | None = None
    step: Decimal = Decimal(1)

    @property
    def scale(self) -> str:
        return "choice" if self.choices else "log" if self.log else "linear"

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.is_whole else math.inf

    def text(self, number: float) -> str:
        if self.choices:
            return self.choices[int(number)]
        if self.origin is not None:
            return f"{self.origin + int(number) * self.step:f}"
        if self.is_whole:
            return str(int(number))
        width = self.high - self.low
        rounded = round(number, _DIGITS - math.ceil(math.log10(min(width, number) if self.log else width)))
        # A setting's limit may be an end of the interval itself.
        return repr(float(rounded if self.low < rounded < self.high else number))

    def number(self, text: str) -> float:
        """The inverse of ``text``."""
        if self.choices:
            return self.choices.index(text)
        if self.origin is not None:
            return round((Decimal(text) - self.origin) / self.step)
        return int(text) if self.is_whole else float(text)

    def extremes(self) -> list[str]:
        """Every choice, or else a value at each end."""
        if self.is_whole:
            return list(self.choices) or [self.text(self.low), self.text(self.high)]
        margin = min(self.high - self.low, self.low if self.log else math.inf) / 1000
        return [self.text(self.low + margin), self.text(self.high - margin)]


def dimension_of(override: Override) -> Dimension:
    sweep, line = override.value(), override.input_line
    tags = sweep.tags if isinstance(sweep, Sweep) else set()
    if tags - {"log"}:
        raise BeliefnetsError(f"{line} has a tag that a search does not know. The only one is log.")
    if isinstance(sweep, IntervalSweep):
        low, high = sweep.start, sweep.end
        if low is None or high is None or not -math.inf < low < high < math.inf:
            raise BeliefnetsError(f"{line} is no interval. Give two finite numbers, the lower one first.")
        dimension = Dimension(low, high, isinstance(low, int) and isinstance(high, int), bool(tags))
    elif not (count := count_values(override)):
        raise BeliefnetsError(f"{line} has no values. Correct it.")
    elif not isinstance(sweep, RangeSweep):
        choices = tuple(swept_values(override))
        if len(set(choices)) < count:
            raise BeliefnetsError(f"{line} lists a value twice. List each once.")
        if tags:
            raise BeliefnetsError(f"{line} is a list of choices, which has no scale. Remove tag(log, …).")
        return Dimension(0, count - 1, choices=choices)
    elif not tags:
        origin, step = Decimal(str(sweep.start)), Decimal(str(sweep.step))
        return Dimension(0, math.ceil((Decimal(str(sweep.stop)) - origin) / step) - 1, origin=origin, step=step)
    elif isinstance(sweep.start, int) and sweep.step == 1:
        dimension = Dimension(sweep.start, sweep.start + count - 1, log=True)
    else:
        raise BeliefnetsError(f"{line} has a step, which a log scale cannot keep. Remove it, or give an interval.")
    if dimension.log and dimension.low <= 0:
        raise BeliefnetsError(f"{line} starts at {dimension.low:g}, which has no logarithm. Start above 0.")
    return dimension
