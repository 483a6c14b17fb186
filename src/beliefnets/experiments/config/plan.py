"""What a command line asks for: composed and checked before any job starts, and before torch is imported."""

__all__ = ["Plan", "make_plan", "normalise_overrides", "quote", "with_data_implied"]

import dataclasses
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.errors import plain_config_errors
from beliefnets.experiments.config.grid import MOST_JOBS
from beliefnets.experiments.config.hydra_app import JOB_FOLDER, HydraApp, JobComposer, unresolved
from beliefnets.experiments.config.primary import escaped
from beliefnets.experiments.config.schemas import check_job
from beliefnets.experiments.config.space import SearchSpace, is_search
from beliefnets.settings.job import USUAL_MODELS, JobSettings
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.settings.series import SERIES_FILE_ENDINGS, SOUND_ENDINGS
from beliefnets.storage.launch import PlannedJob

_GROUP_OVERRIDE = re.compile(r"\+{0,2}(experiment|study|callbacks|logger|trainer|data|model)=([^{].*)")


@dataclass(frozen=True)
class Plan:
    overrides: list[str]
    multirun: bool
    planned: list[PlannedJob]
    folder: Path
    """Where the config says the outputs go."""
    folder_is_default: bool
    launcher: str | None
    """The package of a sweep's launcher."""
    loggers: list[LoggerSettings]
    """The jobs' distinct ones."""
    settings: list[JobSettings] = field(default_factory=list)
    """Of each planned job."""
    search: SearchSpace | None = None
    """A search's jobs are not known in advance. Until it starts, one that it might run stands for them."""

    @property
    def jobs(self) -> int:
        return len(self.planned)


def make_plan(hydra: HydraApp, overrides: Sequence[str], multirun: bool, most: int = MOST_JOBS) -> Plan:
    """Check the config of every job, so that a mistake in the last one does not surface hours later."""
    overrides = [override for override in overrides if override not in hydra.skipped]
    with plain_config_errors():
        config = hydra.compose(overrides, RunMode.MULTIRUN)
        multirun = multirun or config.hydra.mode == RunMode.MULTIRUN or is_search(config)
        if search := SearchSpace(hydra, config) if is_search(config) else None:
            checked = [search.job(search.example)]
            planned = [PlannedJob("0", search.example, dataclasses.asdict(checked[0]))]
        elif multirun:
            planned, checked = _plan_sweep(hydra, config, most)
        else:
            checked = [_check_single(hydra.compose(overrides, RunMode.RUN))]
            planned = [PlannedJob(".", unresolved(config), dataclasses.asdict(checked[0]))]
        HydraConfig.instance().set_config(config)
        place = config.hydra.sweep if multirun else config.hydra.run
        is_default = dict(place.items_ex(resolve=False))["dir"].startswith("outputs/${now:")
        launcher = config.hydra.launcher._target_.rsplit(".", 2)[0] if multirun else None
        loggers = [*map(LoggerSettings.of, {repr(settings.logger): settings.logger for settings in checked}.values())]
        folder = Path(place.dir).expanduser()
        return Plan(overrides, multirun, planned, folder, is_default, launcher, loggers, checked, search)


def quote(path: Path | str) -> str:
    """A path as the value of an override."""
    return QuotedString(escaped(str(path)), Quote.single).with_quotes()


def normalise_overrides(overrides: Sequence[str]) -> list[str]:
    """Hydra refuses ``+experiment=NAME`` for a group that has a default, and ``logger=null`` for any group.

    Its own plug-in for Optuna has a config group for the sampler, whose spelling is accepted too.
    """
    spelt = []
    for override in overrides:
        if found := _GROUP_OVERRIDE.fullmatch(override):
            group, options = found[1], found[2].split(",")
            if "null" in options and group in ("data", "model", "trainer"):
                raise BeliefnetsError(f"A job needs a {group}. Choose one from `beliefnets train --list`.")
            nothing = "none" if group == "logger" else "[]"
            override = f"{group}={','.join(nothing if option == 'null' else option for option in options)}"
        override = re.sub(r"^hydra/sweeper/sampler=", "hydra.sweeper.sampler=", override)
        spelt.append(re.sub(r"^hydra\.sweeper\.sampler\.(?=seed=|n_startup_trials=)", "hydra.sweeper.", override))
    return spelt


def with_data_implied(overrides: list[str]) -> list[str]:
    """``data.path`` alone chooses a table, images or series, and the model for them. The default data has no path."""
    keys = {re.split("[=@]", override.lstrip("+"))[0] for override in overrides}
    if "data.path" not in keys or keys & {"experiment", "study"}:
        return overrides
    if "data" in keys:
        return ["model=pbn_series", *overrides] if "data=series" in overrides and "model" not in keys else overrides
    values = [override.partition("=")[2] for override in overrides if override.startswith("data.path=")]
    paths = [Path(path.strip("'\"")).expanduser() for value in values for path in (value, *value.split(",")) if path]
    kinds = (
        {"series"}
        if keys & {"data.modality", "data.time"} or "model=pbn_series" in overrides
        else {*map(_modality, paths)}
    )
    modality = next(kind for kind in ("series", "image", "table") if kind in kinds or kind == "table")
    implied, model = [f"data={'folder' if modality == 'image' else modality}"], f"model={USUAL_MODELS[modality]}"
    implied += [] if "model" in keys else [model]
    # Textures and defects need detail, which only this model can afford.
    if modality == "image" and model in (*implied, *overrides) and "data.pixels" not in keys:
        implied.append("data.pixels=null")
    return [*implied, *overrides]


def _modality(path: Path) -> str:
    """By a file's ending, or by those of most of a folder's first files."""
    if not path.is_dir():
        return "series" if ".ts" in (suffix.lower() for suffix in path.suffixes[-2:]) else "table"
    names = (name for _, _, files in os.walk(path, followlinks=True) for name in files if not name.startswith("."))
    endings = [Path(name).suffix.lower() for name in itertools.islice(names, 1000)]
    sounds, tables = (sum(map(endings.count, own)) for own in (SOUND_ENDINGS, SERIES_FILE_ENDINGS))
    return "series" if sounds > len(endings) / 3 or tables > 2 * len(endings) / 3 else "image"


def _plan_sweep(hydra: HydraApp, config: DictConfig, most: int) -> tuple[list[PlannedJob], list[JobSettings]]:
    if not str(config.hydra.sweeper.get("_target_")).endswith("BasicSweeper"):
        raise BeliefnetsError("That sweeper is not supported. Choose hydra/sweeper=basic or hydra/sweeper=optuna.")
    composer, planned, checked = JobComposer(hydra, config), [], []
    for number, job in enumerate(hydra.expand(config, most)):
        checked.append(settings := check_job(composer.compose(job, number)))
        folder = os.path.normpath(str(HydraConfig.get().sweep.subdir))
        planned.append(PlannedJob(folder, job, dataclasses.asdict(settings)))
    folders = {job.folder for job in planned}
    if len(folders) < len(planned) or any(Path(name).parts[:1] in ((), ("..",), ("/",)) for name in folders):
        raise BeliefnetsError(
            "hydra.sweep.subdir must give each job a folder of its own within the sweep's. Correct it."
        )
    return planned, checked


def _check_single(config: DictConfig) -> JobSettings:
    config.hydra.runtime.output_dir = JOB_FOLDER
    HydraConfig.instance().set_config(config)
    with open_dict(config):
        del config["hydra"]
    return check_job(config)
