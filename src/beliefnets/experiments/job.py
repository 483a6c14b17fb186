"""One job. Whatever happens in it, it leaves a ``result.json`` and lets the sweep go on."""

__all__ = ["run_job"]

import time
import traceback
import warnings
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from beliefnets.errors import BeliefnetsError, BeliefnetsWarning, describe_error
from beliefnets.experiments.schemas import to_settings
from beliefnets.storage.atomic import write_text
from beliefnets.storage.results import Result

CONFIG_FILE, TRACEBACK_FILE = "config.yaml", "traceback.txt"


def run_job(config: DictConfig) -> None:
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    sweep = Path(hydra.runtime.cwd, hydra.sweep.dir) if not OmegaConf.is_missing(hydra.job, "num") else folder
    resolved = OmegaConf.to_container(config, resolve=True)
    result = Result("failed", config.seed, list(hydra.overrides.task), config=resolved)  # type: ignore[arg-type]
    # Imported late: torch and Lightning take seconds, and a parallel sweep's parent never needs them.
    from beliefnets.experiments.work import work

    began = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BeliefnetsWarning)
        try:
            write_text(folder / CONFIG_FILE, OmegaConf.to_yaml(config, resolve=True))
            work(to_settings(config), folder, sweep.name, result)
            # Again, now that the defaults that follow the data are known.
            write_text(folder / CONFIG_FILE, OmegaConf.to_yaml(result.config))
            result.status = "ok"
        except (BeliefnetsError, OSError, MemoryError) as error:
            result.error = describe_error(error)
        except Exception as error:
            result.error = (
                f"{type(error).__name__}: {error}. This is a bug: please report it with its {TRACEBACK_FILE}."
            )
            write_text(folder / TRACEBACK_FILE, traceback.format_exc())
    result.seconds = round(time.perf_counter() - began, 3)
    result.warnings = list(dict.fromkeys(str(warning.message) for warning in caught if _concerns_user(warning)))
    result.write(folder)


def _concerns_user(warning: warnings.WarningMessage) -> bool:
    """Libraries' notices to their callers do not."""
    return not issubclass(warning.category, DeprecationWarning | FutureWarning | ResourceWarning)
