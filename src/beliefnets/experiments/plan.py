"""What a command line asks for: composed and checked before any job starts, and before torch is imported."""

__all__ = ["CONFIG_NAME", "Plan", "make_plan", "start_hydra"]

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
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config_errors import plain_config_errors
from beliefnets.experiments.schemas import register_schemas, to_settings

CONFIG_NAME = "config"


@dataclass(frozen=True)
class Plan:
    overrides: list[str]
    multirun: bool
    jobs: int
    folder: Path
    """Where the config says the outputs go."""
    folder_is_default: bool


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
            jobs = _expand(hydra, config)
            # Composing is slow and the seed changes nothing else, so one job stands for each setting and each seed.
            settings = {tuple(item for item in job if not item.startswith("seed=")): job for job in jobs}
            seeds = {tuple(item for item in job if item.startswith("seed=")): job for job in jobs}
            for job in dict.fromkeys(map(tuple, [*settings.values(), *seeds.values()])):
                _check_job(hydra.config_loader.load_sweep_config(config, list(job)))
        else:
            jobs, config = [overrides], hydra.compose_config(CONFIG_NAME, overrides, RunMode.RUN)
            _check_job(config.copy())
        HydraConfig.instance().set_config(config)
        place = config.hydra.sweep if multirun else config.hydra.run
        is_default = dict(place.items_ex(resolve=False))["dir"].startswith("outputs/${now:")
        return Plan(overrides, multirun, len(jobs), Path(place.dir).expanduser(), is_default)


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


def _check_job(config: DictConfig) -> None:
    HydraConfig.instance().set_config(config)
    task = config.copy()
    with open_dict(task):
        del task["hydra"]
    to_settings(task)


def _check_config_dir(folder: Path, built_in: Path) -> None:
    if not folder.is_dir():
        raise BeliefnetsError(f"--config-dir is {folder}, which is not a folder. Correct it.")
    for file in built_in.rglob("*.yaml"):
        if (mine := folder / file.relative_to(built_in)).exists() and not mine.samefile(file):
            raise BeliefnetsError(f"{mine} has the name of a built-in config, so Hydra would ignore it. Rename it.")
