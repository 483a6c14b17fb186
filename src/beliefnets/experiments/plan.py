"""What a command line asks for: composed and checked before any job starts, and before torch is imported."""

__all__ = ["CONFIG_NAME", "Plan", "make_plan", "quote", "start_hydra"]

import dataclasses
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config_errors import plain_config_errors
from beliefnets.experiments.schemas import register_schemas, to_settings
from beliefnets.settings.job import JobSettings, LoggerSettings
from beliefnets.storage.launch import PlannedJob

CONFIG_NAME = "config"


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


def start_hydra(config_dir: Path | None = None) -> Hydra:
    """Hydra over the built-in configs, and the user's own folder of them.

    ``@hydra.main`` would print tracebacks and choose the exit code itself, so this uses the class behind it.
    """
    package = Path(__file__).resolve().parents[1]
    built_in = package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"
    register_schemas()
    search_path = create_config_search_path(str(built_in))
    if config_dir is not None:
        _check_config_dir(config_dir, built_in)
        search_path.prepend("command-line", f"file://{config_dir.resolve()}", SearchPathQuery(provider="schema"))
    GlobalHydra.instance().clear()
    return Hydra.create_main_hydra2("beliefnets", search_path)


def make_plan(hydra: Hydra, overrides: Sequence[str], multirun: bool) -> Plan:
    """Check the config of every job, so that a mistake in the last one does not surface hours later."""
    overrides = list(overrides)
    with plain_config_errors():
        config = hydra.compose_config(CONFIG_NAME, overrides, RunMode.MULTIRUN)
        multirun = multirun or config.hydra.mode == RunMode.MULTIRUN
        if multirun:
            planned, checked = _plan_sweep(hydra, config)
        else:
            config = hydra.compose_config(CONFIG_NAME, overrides, RunMode.RUN)
            checked = [_check_job(config.copy())]
            planned = [PlannedJob(".", list(config.hydra.overrides.task), dataclasses.asdict(checked[0]))]
        HydraConfig.instance().set_config(config)
        place = config.hydra.sweep if multirun else config.hydra.run
        is_default = dict(place.items_ex(resolve=False))["dir"].startswith("outputs/${now:")
        launcher = config.hydra.launcher._target_.rsplit(".", 2)[0] if multirun else None
        loggers = list({repr(settings.logger): settings.logger for settings in checked}.values())
        return Plan(overrides, multirun, planned, Path(place.dir).expanduser(), is_default, launcher, loggers)


def quote(path: Path | str) -> str:
    """A path as the value of an override."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(path))
    return QuotedString(text, Quote.single).with_quotes()


def _plan_sweep(hydra: Hydra, config: DictConfig) -> tuple[list[PlannedJob], list[JobSettings]]:
    # Composing is slow and the seed changes nothing else, so one job stands for each setting and each seed.
    by_setting: dict[tuple[str, ...], JobSettings] = {}
    seeds: dict[tuple[str, ...], int] = {}
    numbered = dict(config.hydra.sweep.items_ex(resolve=False))["subdir"] == "${hydra.job.num}"
    planned = []
    for number, job in enumerate(_expand(hydra, config)):
        seed = tuple(item for item in job if item.startswith("seed="))
        setting, folder = tuple(item for item in job if item not in seed), str(number)
        if setting not in by_setting or seed not in seeds or not numbered:
            own = hydra.config_loader.load_sweep_config(config, job)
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


def _expand(hydra: Hydra, config: DictConfig) -> list[list[str]]:
    """Each job's overrides, as the basic sweeper will make them."""
    if not config.hydra.sweeper._target_.endswith(BasicSweeper.__name__):
        raise BeliefnetsError("Only Hydra's basic sweeper is supported. Remove the hydra/sweeper override.")
    arguments = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    parser = OverridesParser.create(config_loader=hydra.config_loader)
    (jobs,) = BasicSweeper.split_arguments(parser.parse_overrides([*arguments, *config.hydra.overrides.task]), None)
    if not jobs:
        raise BeliefnetsError("The sweep has no jobs, because one of its ranges is empty. Correct it.")
    if len(set(map(tuple, jobs))) < len(jobs):
        raise BeliefnetsError("The sweep lists a value twice, which would count one trial twice. List each once.")
    return jobs


def _check_job(config: DictConfig) -> JobSettings:
    HydraConfig.instance().set_config(config)
    task = config.copy()
    with open_dict(task):
        del task["hydra"]
    return to_settings(task)


def _check_config_dir(folder: Path, built_in: Path) -> None:
    if not folder.is_dir():
        raise BeliefnetsError(f"--config-dir is {folder}, which is not a folder. Correct it.")
    for file in built_in.rglob("*.yaml"):
        if (mine := folder / file.relative_to(built_in)).exists() and not mine.samefile(file):
            raise BeliefnetsError(f"{mine} has the name of a built-in config, so Hydra would ignore it. Rename it.")
