"""Hydra as this command uses it.

``@hydra.main`` would print tracebacks and choose the exit code itself, so this uses the classes behind it. No other
file imports ``hydra._internal``, and ``pyproject.toml`` pins Hydra's minor version.
"""

__all__ = ["BUILT_IN", "HydraApp"]

import argparse
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from beliefnets.errors import BeliefnetsError
from beliefnets.experiments.config.errors import plain_config_errors
from beliefnets.experiments.config.primary import find_primary, store_primary
from beliefnets.experiments.config.schemas import register_schemas
from beliefnets.settings.registry import load_plugins
from beliefnets.storage.launch import ConfigSource

_PACKAGE = Path(__file__).resolve().parents[2]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


class HydraApp:
    """Over the built-in configs, those in each plug-in's folder ``conf``, and the user's own."""

    def __init__(self, source: ConfigSource | None = None, overrides: Sequence[str] = ()) -> None:
        self.source = source = source or ConfigSource()
        register_schemas()
        search_path = create_config_search_path(str(BUILT_IN))
        folders = [Path(module.__file__ or "").with_name("conf") for module in load_plugins()]
        with plain_config_errors():
            primary, self.skipped = find_primary(source, overrides, BUILT_IN)
            self.name = "config" if primary is None else store_primary(primary, BUILT_IN, overrides)
        for folder in [*filter(Path.is_dir, folders), *map(Path, filter(None, [source.config_dir]))]:
            _check_config_dir(folder, primary)
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
        if source.config_path is not None:
            search_path.prepend("config-path", f"file://{source.config_path}", SearchPathQuery(provider="main"))
        GlobalHydra.instance().clear()
        self._hydra = Hydra.create_main_hydra2("beliefnets", search_path)

    def compose(self, overrides: Sequence[str], mode: RunMode) -> DictConfig:
        return self._hydra.compose_config(self.name, list(overrides), mode)

    def expand(self, config: DictConfig) -> list[list[str]]:
        """Each job's overrides, as the basic sweeper makes them."""
        if not config.hydra.sweeper._target_.endswith(BasicSweeper.__name__):
            raise BeliefnetsError("Only Hydra's basic sweeper is supported. Remove the hydra/sweeper override.")
        arguments = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        parser = OverridesParser.create(config_loader=self._hydra.config_loader)
        return BasicSweeper.split_arguments(parser.parse_overrides([*arguments, *config.hydra.overrides.task]), None)[0]

    def compose_job(self, sweep: DictConfig, overrides: list[str]) -> DictConfig:
        return self._hydra.config_loader.load_sweep_config(sweep, overrides)

    def run(self, task: Callable[[DictConfig], Any], overrides: list[str]) -> Any:
        return self._hydra.run(self.name, task, overrides).return_value

    @contextmanager
    def sweeping(self, task: Callable[[DictConfig], Any], overrides: list[str]) -> Iterator[tuple[DictConfig, Any]]:
        """The sweep's config and its launcher, between the calls of Hydra's own callbacks."""
        config = self._hydra.compose_config(self.name, overrides, RunMode.MULTIRUN, with_log_configuration=True)
        context = HydraContext(self._hydra.config_loader, Callbacks(config))
        context.callbacks.on_multirun_start(config=config, config_name=self.name)
        yield config, Plugins.instance().instantiate_launcher(context, task, config)
        context.callbacks.on_multirun_end(config=config, config_name=self.name)

    def groups(self) -> str:
        return self._hydra.format_config_groups(lambda group: not group.startswith(("hydra", "schema"))).strip()

    def show_config(self, overrides: list[str], part: str, package: str | None, resolve: bool) -> None:
        self._hydra.show_cfg(self.name, overrides, part, package, resolve)

    def show_info(self, overrides: list[str], part: str) -> None:
        with _root_logger_kept():
            self._hydra.show_info(part, self.name, overrides)

    def show_help(self, parser: argparse.ArgumentParser) -> None:
        with _root_logger_kept():
            self._hydra.hydra_help(self.name, parser, argparse.Namespace(overrides=[]))

    def complete(self, request: list[str]) -> None:
        """Print the script that installs a shell's completion, or the words that may follow COMP_LINE."""
        try:
            self._hydra.shell_completion(self.name, request)
        except ValueError:
            raise BeliefnetsError("Give -sc install=SHELL or uninstall=SHELL, with bash, zsh or fish.") from None


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """Hydra prints some things through the root logger, and leaves its level lowered."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    try:
        yield
    finally:
        root.setLevel(level)
        root.handlers = handlers


def _check_config_dir(folder: Path, primary: Path | None) -> None:
    if not folder.is_dir():
        raise BeliefnetsError(f"--config-dir is {folder}, which is not a folder. Correct it.")
    for file in BUILT_IN.rglob("*.yaml"):
        if (mine := folder / file.relative_to(BUILT_IN)).exists() and mine != primary and not mine.samefile(file):
            raise BeliefnetsError(f"{mine} has the name of a built-in config, so Hydra would ignore it. Rename it.")
