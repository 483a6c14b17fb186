"""The ``logger`` group: where curves and figures are sent. A job's own files are written whichever is chosen."""

__all__ = ["BUILT_IN_LOGGERS", "LONGEST_NAME", "LONGEST_TAG", "LoggerSettings"]

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.options import with_options
from beliefnets.settings.rules import Settings, setting
from beliefnets.settings.targets import find_target

LONGEST_NAME = 128
"""Of a W&B project or group."""
LONGEST_TAG, _NOT_IN_PROJECT = 64, "/\\#?%:"
_WANDB: dict[str, Any] = {
    "mode": "offline",
    "project": "beliefnets",
    "entity": None,
    "group": None,
    "tags": [],
    "log_model": False,
}
BUILT_IN_LOGGERS: dict[str, dict[str, Any]] = {
    "wandb": {"name": "wandb", "wandb": True, **_WANDB},
    "csv": {"name": "csv", "csv": True},
    "tensorboard": {"name": "tensorboard", "tensorboard": True},
    "none": {"name": "none"},
}
"""Each option's keys. They are plain dicts so that Hydra can merge several: ``logger=[wandb,csv]``."""


@dataclass
class LoggerSettings(Settings):
    """The loggers. All but the first four keys and the last are settings of Weights & Biases (W&B)."""

    name: str = "none"
    """The option that was chosen."""
    csv: bool = False
    """Whether the curves go to CSV files. ``logger=csv`` sets this."""
    tensorboard: bool = False
    """Whether they go to TensorBoard, which needs ``pip install tensorboard``. ``logger=tensorboard`` sets this."""
    wandb: bool = False
    """Whether they go to W&B. ``logger=wandb`` sets this."""
    mode: str = setting("offline", choices=("offline", "online"))
    """``offline`` needs no account and makes no connection. The variable ``WANDB_MODE`` has no effect."""
    project: str = "beliefnets"
    """The W&B project: at most 128 characters, with no slash, backslash, ``#``, ``?``, ``%`` or ``:``."""
    entity: str | None = None
    """The team or user. Null is the account's default."""
    group: str | None = None
    """The group of the run, of at most 128 characters. Null groups the jobs of one sweep that differ only in their
    seed."""
    tags: list[str] = setting([])
    """The run's tags, each of at most 64 characters."""
    log_model: bool = False
    """Whether each job's model file is added to its run, as the artifact ``MODEL-RUN_ID``."""
    targets: dict[str, Any] = setting({})
    """Your own loggers. It is filled in from each ``+logger.NAME._target_=CLASS``."""

    @classmethod
    def of(cls, node: Mapping[str, Any]) -> "LoggerSettings":
        """From the config's ``logger``, in which each entry that is a dict describes a logger by its ``_target_``."""
        targets = {key: value for key, value in node.items() if isinstance(value, dict)}
        keys = BUILT_IN_LOGGERS.get(node.get("name", ""), {}) | {key: node[key] for key in node if key not in targets}
        # Hydra reads logger.project=2024 as a number.
        keys |= {key: str(keys[key]) for key in ("project", "entity", "group") if keys.get(key) is not None}
        keys |= {"tags": [*map(str, keys["tags"])]} if isinstance(keys.get("tags"), list) else {}
        settings = with_options(cls(), keys | {"targets": targets}, "logger.")
        if not settings.wandb and (unused := [key for key, usual in _WANDB.items() if keys.get(key, usual) != usual]):
            raise BeliefnetsError(f"logger.{unused[0]} is a setting of W&B, which is not chosen. Add logger=wandb.")
        return settings

    def check_together(self, prefix: str) -> None:
        if self.tensorboard and not (find_spec("tensorboard") or find_spec("tensorboardX")):
            raise BeliefnetsError("logger=tensorboard needs TensorBoard. Install it: pip install tensorboard")
        for name, node in self.targets.items():
            find_target(node.get("_target_"), prefix + name, "pytorch_lightning.loggers.Logger", node)
        if self.wandb:
            self._check_names(prefix)

    def _check_names(self, prefix: str) -> None:
        """W&B would refuse them in each job, or only when an offline run is uploaded."""
        names = [("project", self.project, LONGEST_NAME), ("group", self.group or "", LONGEST_NAME)]
        for key, name, most in [*names, *((f"tags[{n}]", tag, LONGEST_TAG) for n, tag in enumerate(self.tags))]:
            if len(name) > most:
                raise BeliefnetsError(f"{prefix}{key} has {len(name)} characters, and W&B allows {most}. Shorten it.")
        if "" in self.tags:
            raise BeliefnetsError(f"{prefix}tags has an empty tag, which W&B refuses. Remove it.")
        if set(self.project) & set(_NOT_IN_PROJECT):
            raise BeliefnetsError(
                f"{prefix}project is {self.project!r}, and W&B allows none of {' '.join(_NOT_IN_PROJECT)}. Rename it."
            )
