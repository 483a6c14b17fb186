"""What a command line asks for: composed and checked before any job starts, and before torch is imported."""

__all__ = ["Plan", "make_plan", "quote", "usual_spelling", "with_data_implied"]

import dataclasses
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict, read_write

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.errors import plain_config_errors
from beliefnets.experiments.config.hydra_app import BUILT_IN, HydraApp
from beliefnets.experiments.config.primary import escaped
from beliefnets.experiments.config.schemas import to_settings
from beliefnets.settings.job import JobSettings
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.storage.launch import PlannedJob

_GROUP_OVERRIDE = re.compile(r"\+{0,2}(experiment|study|callbacks|logger|trainer|data|model)=([^{].*)")
# A job's own folder is not known yet, and may move before the job is resumed.
_FOLDER = "JOB_FOLDER"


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

    @property
    def jobs(self) -> int:
        return len(self.planned)


def make_plan(hydra: HydraApp, overrides: Sequence[str], multirun: bool) -> Plan:
    """Check the config of every job, so that a mistake in the last one does not surface hours later."""
    overrides = [override for override in overrides if override not in hydra.skipped]
    with plain_config_errors():
        config = hydra.compose(overrides, RunMode.MULTIRUN)
        multirun = multirun or config.hydra.mode == RunMode.MULTIRUN
        if multirun:
            planned, checked = _plan_sweep(hydra, config)
        else:
            config = hydra.compose(overrides, RunMode.RUN)
            checked = [_check_job(config.copy())]
            planned = [PlannedJob(".", list(config.hydra.overrides.task), dataclasses.asdict(checked[0]))]
        HydraConfig.instance().set_config(config)
        place = config.hydra.sweep if multirun else config.hydra.run
        is_default = dict(place.items_ex(resolve=False))["dir"].startswith("outputs/${now:")
        launcher = config.hydra.launcher._target_.rsplit(".", 2)[0] if multirun else None
        loggers = [*map(LoggerSettings.of, {repr(settings.logger): settings.logger for settings in checked}.values())]
        return Plan(overrides, multirun, planned, Path(place.dir).expanduser(), is_default, launcher, loggers)


def quote(path: Path | str) -> str:
    """A path as the value of an override."""
    return QuotedString(escaped(str(path)), Quote.single).with_quotes()


def usual_spelling(overrides: Sequence[str]) -> list[str]:
    """Hydra refuses ``+experiment=NAME`` for a group that has a default, and ``logger=null`` for any group."""
    spelt = []
    for override in overrides:
        if found := _GROUP_OVERRIDE.fullmatch(override):
            group, options = found[1], found[2].split(",")
            if "null" in options and group in ("data", "model", "trainer"):
                raise BeliefnetsError(f"A job needs a {group}. Choose one from `beliefnets train --list`.")
            nothing = "none" if group == "logger" else "[]"
            override = f"{group}={','.join(nothing if option == 'null' else option for option in options)}"
        spelt.append(override)
    return spelt


def with_data_implied(overrides: list[str]) -> list[str]:
    """``data.path`` alone chooses a table or a folder of images, and the model for it. The default data has no path."""
    keys = {re.split("[=@]", override.lstrip("+"))[0] for override in overrides}
    if "data.path" not in keys or keys & {"data", "experiment", "study"}:
        return overrides
    paths = (override.partition("=")[2].strip("'\"") for override in overrides if override.startswith("data.path="))
    images = any(path and Path(path).expanduser().is_dir() for path in paths)
    data, model = ("folder", "pbn_convolutional") if images else ("table", "pbn_tuned")
    return [f"data={data}", *[f"model={model}"] * ("model" not in keys), *overrides]


def _plan_sweep(hydra: HydraApp, config: DictConfig) -> tuple[list[PlannedJob], list[JobSettings]]:
    # Composing is slow and the seed changes nothing else, so one job stands for each setting and each seed.
    by_setting: dict[tuple[str, ...], JobSettings] = {}
    seeds: dict[tuple[str, ...], int] = {}
    numbered = dict(config.hydra.sweep.items_ex(resolve=False))["subdir"] == "${hydra.job.num}"
    planned = []
    for number, job in enumerate(_expand(hydra, config)):
        seed = tuple(item for item in job if item.startswith("seed="))
        setting, folder = tuple(item for item in job if item not in seed), str(number)
        if setting not in by_setting or seed not in seeds or not numbered:
            own = hydra.compose_job(config, job)
            with open_dict(own):
                own.hydra.job.id = own.hydra.job.num = number
            settings = _check_job(own)
            by_setting.setdefault(setting, settings)
            seeds[seed], folder = settings.seed, os.path.normpath(str(own.hydra.sweep.subdir))
        settings = dataclasses.replace(by_setting[setting], seed=seeds[seed]) if seed else by_setting[setting]
        planned.append(PlannedJob(folder, job, dataclasses.asdict(settings)))
    folders = {job.folder for job in planned}
    if len(folders) < len(planned) or any(Path(name).parts[:1] in ((), ("..",), ("/",)) for name in folders):
        raise BeliefnetsError(
            "hydra.sweep.subdir must give each job a folder of its own within the sweep's. Correct it."
        )
    return planned, list(by_setting.values())


def _expand(hydra: HydraApp, config: DictConfig) -> list[list[str]]:
    jobs = hydra.expand(config)
    if not jobs:
        raise BeliefnetsError("The sweep has no jobs, because one of its ranges is empty. Correct it.")
    if len(set(map(tuple, jobs))) < len(jobs):
        raise BeliefnetsError("The sweep lists a value twice, which would count one trial twice. List each once.")
    return jobs


def _check_job(config: DictConfig) -> JobSettings:
    with read_write(config.hydra.runtime):
        config.hydra.runtime.output_dir = _FOLDER
    HydraConfig.instance().set_config(config)
    task = config.copy()
    with open_dict(task):
        del task["hydra"]
    settings = to_settings(task)
    name, chosen = settings.model.name, config.hydra.runtime.choices.get("model")
    if name != type(settings.model).name and chosen not in (name, None) and (BUILT_IN / f"model/{name}.yaml").is_file():
        raise BeliefnetsError(
            f"model.name is {name}, but model={chosen} would run under that name. Choose model={name}."
        )
    return settings
