"""Before work goes on in a folder: whether its data is still the same, and its files are still whole."""

__all__ = ["prepare_to_resume"]

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from beliefnets.errors import BeliefnetsError, printable
from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.inputs import changed_data, data_paths, file_digests, split_digests
from beliefnets.experiments.job import is_finished
from beliefnets.settings.job import JobSettings
from beliefnets.storage.formats import NewerFormatError
from beliefnets.storage.launch import JOB_FILE, JobRecord, is_running
from beliefnets.storage.migrations.jobs import keep_earlier_defaults
from beliefnets.storage.predictions import PREDICTIONS_FILE, read_predictions
from beliefnets.storage.results import CURVES_FILE, RESULT_FILE, Result, read_curves
from beliefnets.version import __version__

_SET_ASIDE = ".damaged"


def prepare_to_resume(
    plan: Plan, release: str, wanted: Collection[str], console: Console, *, more: bool = False
) -> None:
    """Raise if the data has changed. Else set aside the wanted jobs' damaged files, which leaves those jobs unfinished.

    ``more`` says that jobs will run that are not planned yet.
    """
    jobs = {job.folder: settings for job, settings in zip(plan.planned, plan.settings, strict=True)}
    idle = (name for name in wanted if not is_running(plan.folder / name))
    damage = {name: found for name in idle if (found := _damaged_files(plan.folder / name, jobs[name]))}
    waiting = jobs if more else [name for name in wanted if name in damage or not is_finished(plan.folder / name)]
    _check_inputs(plan, jobs, {source for name in waiting for source in _sources(jobs[name])}, release)
    for name, files in damage.items():
        job = plan.folder / name
        # Without its record, nothing says which data a job's checkpoints were trained on.
        for file in dict.fromkeys([*files, *(_checkpoints(job) if job / JOB_FILE in files else ())]):
            with suppress(FileNotFoundError):
                file.replace(file.with_name(file.name + _SET_ASIDE))
        (job / RESULT_FILE).unlink(missing_ok=True)
        names = " and ".join(str(file.relative_to(plan.folder)) for file in files)
        message = f"Warning: {names} {'are' if files[1:] else 'is'} damaged or missing, so that job runs again."
        console.print(Text(printable(message), "yellow"), soft_wrap=True)


def _damaged_files(job: Path, settings: JobSettings) -> list[Path]:
    """A finished job needs only its outputs. One that has to run needs its record and its checkpoints too."""
    found = []
    if is_finished(job):
        if _fails(read_curves, job):
            found.append(job / CURVES_FILE)
        if settings.study is None:
            # Imported late, as below: torch takes seconds.
            from beliefnets.inference.trained import load
            from beliefnets.storage.model_file import MODEL_FILE

            if _fails(load, job / MODEL_FILE):
                found.append(job / MODEL_FILE)
        is_fold = settings.data.fold is not None and (result := Result.read(job)).is_tested
        if is_fold and len(read_predictions(job) or ()) != result.samples["test"]:
            found.append(job / PREDICTIONS_FILE)
        if not found:
            return []
    elif (job / RESULT_FILE).exists() and _fails(Result.read, job):
        found.append(job / RESULT_FILE)
    if _fails(JobRecord.read, job):
        found.append(job / JOB_FILE)
    return found + [file for file in _checkpoints(job) if _fails(_read_checkpoint, file)]


def _checkpoints(job: Path) -> list[Path]:
    return sorted(file for suffix in ("ckpt", "pt") for file in job.glob(f"checkpoints/**/*.{suffix}"))


def _read_checkpoint(path: Path) -> None:
    from beliefnets.storage.tensors import read_tensors

    content = read_tensors(path, damaged := BeliefnetsError(f"{path} is damaged."))
    if path.suffix == ".ckpt" and not {"state_dict", "beliefnets", "loops", "optimizer_states"} <= content.keys():
        raise damaged


def _fails(read: Callable[[Path], object], path: Path) -> bool:
    try:
        read(path)
    except NewerFormatError:
        raise
    except (BeliefnetsError, FileNotFoundError, AttributeError, KeyError, TypeError):
        return True
    return False


def _sources(settings: JobSettings) -> list[str]:
    """What a job reads that may change. The built-in data cannot, and a plug-in's that has no path goes by its name."""
    paths = data_paths(settings)
    if not paths and not settings.data.reader.startswith("beliefnets."):
        paths = [settings.data.reader]
    return [*paths, *filter(None, [settings.start_from])]


def _check_inputs(plan: Plan, jobs: dict[str, JobSettings], needed: set[str], release: str) -> None:
    """Of the jobs that have read what is still ``needed``, one of each kind must get the same samples from it now."""
    checked = set()
    for name, settings, files, splits in _jobs_with_digests(plan.folder, jobs) if needed else ():
        paths, source = data_paths(settings), repr([_sources(settings), files])
        if source in checked or needed.isdisjoint(_sources(settings)):
            continue
        checked.add(source)
        now, start = file_digests(settings), settings.start_from
        if start in files and now.get(start) != files[start]:
            change: str | None = f"the model in start_from, {start}, is no longer the same"
        # Another release may read the same file otherwise. An unfinished job then begins again.
        elif paths and (now == files if files else release != __version__):
            continue
        else:
            change = changed_data(splits, _read_again(settings, release))
        if change:
            data = f"The data in {' or '.join(paths)}" if paths else "The data"
            raise BeliefnetsError(
                f"{data} has changed since "
                f"{f'job {name}' if plan.multirun else 'the job'} read it: {change}. Restore the data, or train in a "
                "new folder."
            )


def _jobs_with_digests(
    folder: Path, jobs: dict[str, JobSettings]
) -> Iterator[tuple[str, JobSettings, dict[str, str], dict[str, str]]]:
    """The jobs that have read their data, each with the digests of its files and of its splits."""
    for name, settings in jobs.items():
        files, splits = dict[str, str](), dict[str, str]()
        with suppress(BeliefnetsError, OSError):
            if (result := Result.read(folder / name)).status == "ok":
                files, splits = result.file_digests, result.data_digests
        with suppress(BeliefnetsError, OSError):
            if not splits and (record := JobRecord.read(folder / name)):
                splits = record.data_digests
        if splits:
            yield name, settings, files, splits


def _read_again(settings: JobSettings, release: str) -> dict[str, str]:
    from beliefnets.data.reading import read_data

    keep_earlier_defaults(settings, release)
    with warnings.catch_warnings(action="ignore"):
        return split_digests(read_data(settings.data, settings.seed))
