"""The flags that say where a command's tasks run."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

# Each flag sets the key of `spec.Cluster` that has its name.
_FLAGS: dict[str, tuple[Any, str, str | None, str]] = {
    "workers": (int, "--workers", "N", "Run on N cores of this machine. [default: all it allows]"),
    "scheduler": (str, "--scheduler", "ADDRESS", "Run on the Dask scheduler at this address."),
    "slurm": (bool, "--slurm", None, "Submit workers as Slurm jobs."),
    "allocation": (bool, "--allocation", None, "Run on the nodes of the Slurm job that this command is in."),
    "jobs": (int, "--jobs", "N", "Slurm: jobs to keep running. [default: 1]"),
    "cores": (int, "--cores", "N", "Slurm: cores per job."),
    "memory": (str, "--memory", "SIZE", "Slurm: memory per job, such as 16GB."),
    "walltime": (str, "--walltime", "TIME", "Slurm: time limit per job, such as 01:00:00."),
    "partition": (str, "--partition", "NAME", "Slurm: partition."),
    "account": (str, "--account", "NAME", "Slurm: account to charge."),
    "interface": (str, "--interface", "NAME", "Slurm: the workers' network interface, such as ib0."),
    "scheduler_interface": (str, "--scheduler-interface", "NAME", "Slurm: this machine's, if it differs."),
    "directives": (list[str], "--directive", "TEXT", "Slurm: an sbatch option, as --directive=--qos=long."),
}
_NOWHERE = {"workers": None, "scheduler": None, "slurm": False, "allocation": False}


def with_cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the cluster flags to a command that has a parameter named ``cluster``.

    That parameter receives the flags given, as a dict for ``Cluster.replace(**cluster)``.
    A flag that names a place to run overrides the place that the spec names.
    """

    @wraps(command)
    def wrapper(*args: Any, **options: Any) -> None:
        flags = {key: options.pop(key, None) for key in _FLAGS}
        given = {key: value for key, value in flags.items() if value is not None and value != []}
        command(*args, **options, cluster=_NOWHERE | given if given.keys() & _NOWHERE else given)

    signature = inspect.signature(command)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "cluster"]
    for key, (kind, flag, metavar, text) in _FLAGS.items():
        annotation = Annotated[kind | None, typer.Option(flag, metavar=metavar, help=text)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
