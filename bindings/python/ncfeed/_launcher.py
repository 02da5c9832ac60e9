"""What a launcher's environment variables say about the ranks of a job.

The variables never choose a shard. Ranks may be separate runs that each need every sample, and a
lone process inherits the variables of its allocation.
"""

from __future__ import annotations

import logging
import os
import re
from typing import NamedTuple

# torchrun and Lightning, Open MPI, MPICH and Intel MPI, MVAPICH, and srun. SLURM_NTASKS is not
# here, because sbatch and salloc set it for a single process too.
WORLD_SIZE_VARIABLES = [
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
]
# PALS and PMIx may give a rank without the world size.
MPI_RANK_VARIABLES = ["PALS_RANKID", "PMIX_RANK", "PMI_RANK"]
# A launcher that other launchers start comes before them.
LOCAL_RANK_VARIABLES = [
    ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
]

SHARD_ADVICE = (
    "call init_process_group before the loader's first use, which len() is too, "
    "or pass shard=(rank, world_size); shard=(0, 1) takes every sample"
)


class NodeShare(NamedTuple):
    local_rank: int
    local_ranks: int
    own_cpus: int | None = None
    """The number of CPUs that the launcher has set aside for this rank, if it says."""


def number(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else None


def first_above(limit: int, variables: list[str]) -> str | None:
    """The first of the variables whose value exceeds `limit`, as `NAME=value`."""
    for variable in variables:
        if (value := number(variable)) is not None and value > limit:
            return f"{variable}={value}"
    return None


def check_single_process() -> None:
    """Raises if a launcher has started several ranks, and warns if its variables leave it open."""
    proof = first_above(1, [*WORLD_SIZE_VARIABLES, "PALS_LOCAL_SIZE"])
    proof = proof or first_above(0, [*MPI_RANK_VARIABLES, "SLURM_PROCID"])
    if proof:
        raise RuntimeError(
            f"this process is one of several ranks ({proof}), but torch.distributed has not been "
            f"initialised, so every rank would get every sample: {SHARD_ADVICE}"
        )
    if first_above(0, WORLD_SIZE_VARIABLES):
        return
    if hint := first_above(-1, MPI_RANK_VARIABLES) or first_above(1, ["SLURM_NTASKS"]):
        logging.getLogger("ncfeed").warning(
            "%s is set, but there is no process group, so this process gets every sample. "
            "If it is one of several ranks, %s",
            hint,
            SHARD_ADVICE,
        )


def check_group_is_prepared() -> None:
    """Raises if `WORLD_SIZE` names several ranks, but no launcher has prepared their group.

    Trainers such as Lightning start the group after the loader is made, from these variables.
    """
    local_ranks = [rank for rank, _ in LOCAL_RANK_VARIABLES]
    prepared = ["MASTER_ADDR", "RANK", "SLURM_PROCID", *MPI_RANK_VARIABLES, *local_ranks]
    proof = first_above(1, ["WORLD_SIZE"])
    if proof and not any(variable in os.environ for variable in prepared):
        raise RuntimeError(
            f"this process is one of several ranks ({proof}), but it has no process group, and "
            "neither RANK nor MASTER_ADDR is set for starting one: call init_process_group before "
            "making the loader, or pass shard=(rank, world_size); shard=(0, 1) takes every sample"
        )


def node_share(world_size: int | None) -> NodeShare | None:
    """This process's place among the ranks of its node. `world_size` is the process group's."""
    for rank_variable, size_variable in LOCAL_RANK_VARIABLES:
        local_rank, local_ranks = number(rank_variable), number(size_variable)
        if local_rank is not None and local_ranks is not None:
            return NodeShare(local_rank, local_ranks)
    return slurm_node_share(world_size)


def slurm_node_share(world_size: int | None) -> NodeShare | None:
    tasks = number("SLURM_STEP_NUM_TASKS")
    # A task may start several ranks of its own, and Slurm knows nothing of those.
    if tasks is None or tasks == 1 or world_size not in (None, tasks):
        return None
    local_rank, node = number("SLURM_LOCALID"), number("SLURM_NODEID")
    tasks_by_node = expand_counts(os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    if local_rank is None or node is None or node >= len(tasks_by_node):
        return None
    return NodeShare(local_rank, tasks_by_node[node], number("SLURM_CPUS_PER_TASK"))


def expand_counts(text: str) -> list[int]:
    """Expands Slurm's list of counts: `4(x2),3` is 4, 4 and 3."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
