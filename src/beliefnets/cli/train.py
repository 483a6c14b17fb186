"""Train a model, or run a sweep or a search.

examples:
  beliefnets train model=pbn_generative model.hidden=24 seed=3
  beliefnets train -m model=pbn_autoencoder,pbn_generative 'seed=range(8)' hydra/launcher=joblib
  beliefnets train hydra/sweeper=optuna hydra.sweeper.n_trials=20 'model.variance_floor=interval(0.05,0.5)'
  beliefnets train experiment=pbn_trials
  beliefnets train model=dbn trainer=gpu
  beliefnets train --list
  beliefnets train model=pbn_autoencoder --cfg job
  beliefnets train --config-path outputs/JOB --config-name config
  eval "$(beliefnets train --shell-completion install=bash)"
"""

__all__ = ["add_arguments", "run"]

import contextlib
import io
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from beliefnets.errors import BeliefnetsError

_INFO = "all", "config", "defaults", "defaults-tree", "plugins", "searchpath"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    add("-m", "--multirun", action="store_true", help="run a job for each combination of values")
    add("--config-dir", "-cd", type=_folder, metavar="DIR", help="a folder of your own config files")
    add("--config-path", "-cp", type=_folder, metavar="DIR", help="the folder of your own primary config")
    add("--config-name", "-cn", metavar="NAME", help="your own primary config, such as a job's saved one")
    add("--list", action="store_true", help="list each config group's options, and stop")
    add("--cfg", "-c", choices=("job", "hydra", "all"), help="print the (first) job's config, and stop")
    add("--package", "-p", metavar="KEY", help="with --cfg: print only this part of it")
    add("--resolve", action="store_true", help="with --cfg: fill in interpolations")
    add(
        "--info", "-i", nargs="?", const="all", metavar="PART", help=f"print Hydra's view, and stop: {', '.join(_INFO)}"
    )
    add("--hydra-help", action="store_true", help="print Hydra's own help, and stop")
    add("--shell-completion", "-sc", action="store_true", help="with install=SHELL: print a script for tab completion")
    parser.set_defaults(parser=parser)


def run(arguments: Namespace) -> None:
    from rich.console import Console

    from beliefnets.experiments.config.errors import plain_config_errors
    from beliefnets.experiments.config.hydra_app import HydraApp
    from beliefnets.experiments.config.plan import make_plan, normalise_overrides, with_data_implied
    from beliefnets.experiments.sweeps.run import run_plan
    from beliefnets.storage.launch import ConfigSource

    if arguments.shell_completion:
        return _complete(arguments)
    if arguments.info not in (None, *_INFO):
        # `--info model=dbn` gives the flag an override as its value.
        arguments.info, arguments.overrides = "all", [arguments.info, *arguments.overrides]
    if (arguments.package or arguments.resolve) and not arguments.cfg:
        raise BeliefnetsError("--package and --resolve say how to print a config. Add --cfg job.")
    overrides = normalise_overrides(arguments.overrides)
    if not (arguments.config_path or arguments.config_name):
        overrides = with_data_implied(overrides)
    hydra = HydraApp(ConfigSource(arguments.config_dir, arguments.config_path, arguments.config_name), overrides)
    if arguments.list or arguments.hydra_help:
        return print(hydra.groups()) if arguments.list else hydra.show_help(arguments.parser)
    plan = make_plan(hydra, overrides, arguments.multirun)
    if not (arguments.cfg or arguments.info):
        return run_plan(hydra, plan, Console(highlight=False))
    launching = [override for override in plan.overrides if override.lstrip("+~").startswith(("hydra.", "hydra/"))]
    with plain_config_errors():
        if arguments.info:
            return hydra.show_info([*plan.planned[0].overrides, *launching], arguments.info)
        return hydra.show_config(
            [*plan.planned[0].overrides, *launching], arguments.cfg, arguments.package, arguments.resolve
        )


def _complete(arguments: Namespace) -> None:
    """The shell asks with the line so far in COMP_LINE. A line that cannot be composed has no completions."""
    from beliefnets.experiments.config.hydra_app import HydraApp
    from beliefnets.storage.launch import ConfigSource

    if not any(item.startswith("query=") for item in arguments.overrides):
        return HydraApp().complete(arguments.overrides)
    line = os.environ["COMP_LINE"] = os.environ.get("COMP_LINE", "").replace(" train ", " ", 1)
    quiet = contextlib.redirect_stderr(io.StringIO())
    with contextlib.suppress(Exception, SystemExit), quiet, contextlib.redirect_stdout(words := io.StringIO()):
        given = arguments.parser.parse_known_intermixed_args(line.split()[1:])[0]
        HydraApp(ConfigSource(given.config_dir, given.config_path, given.config_name)).complete(arguments.overrides)
    return print(*(word for word in words.getvalue().split() if not word.startswith("schema")), sep="\n")


def _folder(text: str) -> str:
    return str(Path(text).expanduser().resolve())
