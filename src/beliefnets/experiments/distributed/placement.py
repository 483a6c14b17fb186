"""A process's rank among those that torchrun, srun or submitit has started for one job."""

__all__ = ["Placement", "outside_placement"]

import os
from dataclasses import dataclass
from typing import NamedTuple

_FIRST_PORT, _PORTS = 15_000, 15_000


@dataclass(frozen=True)
class Placement:
    rank: int
    world_size: int
    local_rank: int
    """Among the processes of this node."""
    nodes: str = "127.0.0.1"
    """Rank 0's host, or SLURM's list of hosts, of which it is the first."""
    port: int = 0


class _Variables(NamedTuple):
    rank: str
    world_size: str
    local_rank: str
    nodes: str
    job: str


# torchrun comes first, because srun may have started torchrun. A batch script has SLURM_NTASKS and SLURM_PROCID too,
# though it is a single process, so srun is known by the variables of its step.
_STARTERS = (
    _Variables("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", ""),
    _Variables(*(f"SUBMITIT_LOCAL_{name}" for name in ("GLOBALID", "NTASKS", "LOCALID", "HOST", "JOB_ID"))),
    _Variables("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_NODELIST", "SLURM_JOB_ID"),
)


def outside_placement() -> Placement | None:
    """None if this process was started alone."""
    environment = os.environ
    for names in _STARTERS:
        if all(environment.get(name, "").isdigit() for name in names[:3]):
            rank, world_size, local_rank = (int(environment[name]) for name in names[:3])
            nodes = environment.get("MASTER_ADDR") or environment.get(names.nodes, Placement.nodes)
            # Jobs and steps that share a node must not share a port.
            number = int(environment.get(names.job, 0)) + 997 * int(environment.get("SLURM_STEP_ID", 0))
            port = int(environment.get("MASTER_PORT") or _FIRST_PORT + number % _PORTS)
            return Placement(rank, world_size, local_rank, nodes, port) if world_size > 1 else None
    return None
