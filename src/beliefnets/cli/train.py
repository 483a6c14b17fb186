"""Train a model, or run a sweep.

examples:
  beliefnets train model=pbn_generative model.hidden=24 seed=3
  beliefnets train -m model=pbn_autoencoder,pbn_generative 'seed=range(8)' hydra/launcher=joblib
  beliefnets train experiment=pbn_trials
  beliefnets train model=dbn trainer=gpu
  beliefnets train --list
  beliefnets train model=pbn_autoencoder --cfg job
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="run a job for each combination of values")
    parser.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="a folder of your own config files")
    parser.add_argument("--list", action="store_true", help="list each config group's options, and stop")
    parser.add_argument("--cfg", "-c", choices=("job", "hydra", "all"), help="print the (first) job's config, and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: fill in interpolations")


def run(arguments: Namespace) -> None:
    from rich.console import Console

    from beliefnets.experiments.config_errors import plain_config_errors
    from beliefnets.experiments.plan import CONFIG_NAME, make_plan, start_hydra
    from beliefnets.experiments.sweep import run_plan

    hydra = start_hydra(arguments.config_dir)
    if arguments.list:
        print(hydra.format_config_groups(lambda group: not group.startswith(("hydra", "schema"))).strip())
        return
    plan = make_plan(hydra, arguments.overrides, arguments.multirun)
    if arguments.cfg:
        launching = [override for override in plan.overrides if override.lstrip("+~").startswith(("hydra.", "hydra/"))]
        with plain_config_errors():
            hydra.show_cfg(
                CONFIG_NAME, [*plan.planned[0].overrides, *launching], arguments.cfg, None, arguments.resolve
            )
    else:
        run_plan(hydra, plan, arguments.config_dir, Console(highlight=False))
