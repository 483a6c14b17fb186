"""Running a search: ask for trials, launch their jobs round by round, and tell the results.

``search.json`` is written before any job is launched and after each round, so a search may be killed at any moment.
"""

__all__ = ["SearchRunner", "Study", "rounds"]

import dataclasses
import statistics
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from rich.console import Console
from rich.text import Text

from beliefnets.errors import BeliefnetsError, printable
from beliefnets.experiments.config.hydra_app import HydraApp
from beliefnets.experiments.config.plan import Plan
from beliefnets.experiments.config.space import Dimension
from beliefnets.experiments.job import is_finished
from beliefnets.experiments.signals import stoppable
from beliefnets.experiments.sweeps.ending import gather_results, write_outputs
from beliefnets.experiments.sweeps.folders import resume_command
from beliefnets.experiments.sweeps.launcher import RUNNERS, make_runner
from beliefnets.experiments.sweeps.trials import open_search, read_values
from beliefnets.reporting.report.blocks import counted
from beliefnets.reporting.search import describe_trial, print_search
from beliefnets.reporting.summary import group_results
from beliefnets.settings.search import SearchSettings
from beliefnets.storage.atomic import write_text
from beliefnets.storage.launch import Launch, PlannedJob
from beliefnets.storage.results import RESULT_FILE
from beliefnets.storage.search import BEST_FILE, Search, Trial

if TYPE_CHECKING:
    from beliefnets.experiments.distributed.rendezvous import Rendezvous

_SIDE_BY_SIDE = 4
_GIVE_UP = 10
"""If so many trials have failed and none is complete, the fault is not in their settings."""
_LEARNED_DRAWS, _MOST_DRAWS = 3, 2000


class SearchRunner:
    """``plan`` has the jobs that ``launch`` has. Both gain a trial's jobs as it gets to them."""

    def __init__(
        self,
        hydra: HydraApp,
        plan: Plan,
        launch: Launch,
        folder: Path,
        rendezvous: "Rendezvous | None",
        console: Console,
    ) -> None:
        assert plan.search is not None
        self.hydra, self.plan, self.launch, self.space = hydra, plan, launch, plan.search
        self.folder, self.place, self.rendezvous, self.console = folder, folder.resolve(), rendezvous, console
        self.search = open_search(self.place, self.space, launch)
        self.errors: dict[str, str] = {}
        self._saved_best: Trial | None = None

    @property
    def has_more(self) -> bool:
        """Whether any trial is unfinished, or has yet to be drawn."""
        return len(self.search.in_state("complete", "pruned", "failed")) < self.search.n_trials

    def run(self, only: Collection[str] | None = None) -> None:
        """``only`` are the folders of the jobs whose trials are to be finished, if not the whole search is."""
        search = self.search
        chosen = [trial for trial in search.trials if only is None or set(only) & set(search.folders(trial))]
        retried = [trial for trial in chosen if trial.state == "failed" and (only or not search.ranked())]
        for trial in retried:
            trial.state, trial.error = "running", None
        self.study = Study(search, self.space.dimensions, self.space.settings)
        self._save()
        self._announce()
        try:
            with stoppable():
                self._rerun_damaged(chosen)
                while self._advance(chosen if only else search.trials) or (not only and self._ask()):
                    pass
        except BaseException as error:
            self._summarise(stopping=True)
            if not isinstance(error, Exception):
                self._say(f"To go on: {resume_command(self.folder)}")
            raise
        self._summarise(stopping=False)
        if not any(trial.state != "failed" for trial in (chosen if only else search.trials)):
            causes = dict.fromkeys(f"\n  {trial.error}" for trial in (chosen if only else search.trials))
            raise BeliefnetsError(f"No trial finished.{''.join(causes)}")

    def _announce(self) -> None:
        search, ended = self.search, len(self.search.in_state("complete", "pruned", "failed"))
        repeats = f", each on {search.repeats} repeats" if search.repeats > 1 else ""
        so_far = f". {ended} have ended" if ended else ""
        self._say(f"Searching {counted(search.n_trials, 'trial')} in {self.folder}{repeats}{so_far}")
        if self.space.n_trials < self.space.settings.n_trials:
            self._say("There are no more combinations of these values, and none is tried twice.")
        if self.space.adds_validation:
            self._say(f"A search needs validation data, so it adds {self.space.fixed[-1]}.")

    def _rerun_damaged(self, trials: Sequence[Trial]) -> None:
        """A job whose files were damaged runs again, for the files' sake. One whose folder was removed does not."""
        folders = {name for trial in trials for name in self.search.folders(trial)[: len(trial.values)]}
        self._launch([job for job in self.plan.planned if job.folder in folders and (self.place / job.folder).exists()])

    def _ask(self) -> bool:
        """Start the next trials. False if there are none."""
        search = self.search
        if len(search.in_state("failed")) >= _GIVE_UP and not search.ranked():
            return False
        together = self.space.settings.n_jobs or (_SIDE_BY_SIDE if self.plan.launcher in RUNNERS else 1)
        asked = [self.study.ask() for _ in range(min(together, search.n_trials - len(search.trials)))]
        self._save()
        return any(asked)

    def _advance(self, trials: Sequence[Trial]) -> bool:
        """Take the running trials through one round. False if there are none."""
        running = [trial for trial in trials if trial.state == "running"]
        stops = rounds(self.search.repeats) if self.study.can_prune else [self.search.repeats]
        goals = [next(stop for stop in stops if stop > len(trial.values)) for trial in running]
        jobs = [self._jobs(trial, goal) for trial, goal in zip(running, goals, strict=True)]
        self._launch([job for own in jobs for job in own])
        for trial, own in zip(running, jobs, strict=True):
            if trial.state == "running":
                read_values(self.search, trial, gather_results(self.place, own, self.errors), self.space, self.folder)
            if trial.state == "running" and self.study.should_prune(trial):
                trial.state = "pruned"
        ended = [trial for trial in running if trial.state != "running"]
        for trial in ended:
            self.study.tell(trial)
        self._save()
        before, total = len(self.search.in_state("complete", "pruned", "failed")) - len(ended), self.search.n_trials
        for count, trial in enumerate(ended, before + 1):
            self._say(f"[{count:>{len(str(total))}}/{total}] {describe_trial(self.search, trial)}")
        return bool(running)

    def _jobs(self, trial: Trial, goal: int) -> list[PlannedJob]:
        """Those that bring the trial to ``goal`` repeats. It fails if its settings are not allowed together."""
        known, jobs = {job.folder: job for job in self.plan.planned}, []
        for repeat in range(len(trial.values), goal):
            if (folder := self.search.folders(trial)[repeat]) not in known:
                overrides = self.space.overrides(trial.params, repeat)
                try:
                    settings = self.space.job(overrides, self.plan.jobs)
                except BeliefnetsError as error:
                    trial.state, trial.error = "failed", str(error)
                    break
                known[folder] = PlannedJob(folder, overrides, dataclasses.asdict(settings))
                self.plan.planned.append(known[folder])
                self.plan.settings.append(settings)
                # Without what only this resumption overrides, which would set the job apart in the summary.
                first = [*self.search.fixed, *overrides[len(self.space.fixed) :]]
                self.launch.jobs.append(dataclasses.replace(known[folder], overrides=first))
            jobs.append(known[folder])
        return jobs

    def _launch(self, jobs: Sequence[PlannedJob]) -> None:
        if jobs := [job for job in jobs if not is_finished(self.place / job.folder)]:
            self.launch.write(self.place)
            for job in jobs:
                (self.place / job.folder / RESULT_FILE).unlink(missing_ok=True)
            runner = make_runner(self.hydra, self.plan, self.launch, self.place, self.rendezvous)
            try:
                runner.run(jobs)
            finally:
                self.errors |= runner.errors

    def _save(self) -> None:
        self.search.write(self.place)
        best = next(iter(self.search.ranked()), None)
        if best is not None and best is not self._saved_best:
            header = f"# The settings of trial {best.number}. Run them with: --config-path FOLDER --config-name best\n"
            write_text(self.place / BEST_FILE, header + self.space.saved(best.params))
            self._saved_best = best

    def _summarise(self, *, stopping: bool) -> None:
        results = gather_results(
            self.place, [job for job in self.launch.jobs if (self.place / job.folder).exists()], self.errors
        )
        print_search(self.console, self.search, results, self.place, self.folder)
        if results:
            best = [self.folder / BEST_FILE] if self._saved_best else []
            write_outputs(self.folder, self.plan, group_results(results), self.console, stopping=stopping, also=best)

    def _say(self, line: str) -> None:
        self.console.print(Text(printable(line)), soft_wrap=True)


def rounds(repeats: int) -> list[int]:
    """The numbers of repeats after which a trial is judged: 1, 2, 4 and so on, and all."""
    return [*(2**power for power in range((repeats - 1).bit_length())), repeats]


class Study:
    """Optuna's part: it proposes trials, and says which to prune.

    It lives in memory and is rebuilt from ``search.json``, so a search needs no database. Each draw has a seed of its
    own, so a search that is resumed proposes the trials that it would have proposed anyway.
    """

    def __init__(self, search: Search, dimensions: Mapping[str, Dimension], settings: SearchSettings) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._search, self._dimensions, self._settings = search, dimensions, settings
        self._distributions = {key: _distribution(dimension) for key, dimension in dimensions.items()}
        pruner = optuna.pruners.MedianPruner(n_startup_trials=settings.prune_after)
        self._study = optuna.create_study(direction="minimize", pruner=pruner)
        self._asked: dict[int, optuna.Trial] = {}
        for trial in search.trials:
            self._open(trial)
            if trial.state != "running":
                self.tell(trial)

    @property
    def can_prune(self) -> bool:
        return self._settings.prune and len(self._search.in_state("complete")) >= self._settings.prune_after

    def ask(self) -> Trial | None:
        """Add a trial whose settings no other has. None if no such settings are found."""
        number, tried = len(self._search.trials), [trial.params for trial in self._search.trials]
        for draw in range(_MOST_DRAWS):
            self._study.sampler = self._sampler(number, draw)
            asked = self._study.ask(self._distributions)
            params = {key: dimension.text(asked.params[key]) for key, dimension in self._dimensions.items()}
            # Samplers ignore a failed trial. What is run has rounded values, and Optuna must learn from those.
            self._study.tell(asked, state=TrialState.FAIL)
            if params not in tried:
                self._search.trials.append(trial := Trial(number, params))
                self._open(trial)
                return trial
        return None

    def should_prune(self, trial: Trial) -> bool:
        """Whether its mean so far is worse than the median of the complete trials' means over the same repeats."""
        # Shown the earlier rounds too, the pruner would spare a trial for ever after one lucky repeat.
        latest = {len(trial.values): self._loss(trial.values)}
        judged = optuna.trial.create_trial(state=TrialState.RUNNING, intermediate_values=latest)
        return self.can_prune and self._study.pruner.prune(self._study, judged)

    def tell(self, trial: Trial) -> None:
        """Call it once a trial has ended."""
        asked = self._asked.pop(trial.number)
        for count in (count for count in rounds(self._search.repeats) if count <= len(trial.values)):
            asked.report(self._loss(trial.values[:count]), count)
        if trial.state == "complete":
            self._study.tell(asked, self._loss(trial.values))
        else:
            # As a pruned one, a failed trial counts among the worst, and so its like is not sought out again.
            self._study.tell(asked, state=TrialState.PRUNED)

    def _open(self, trial: Trial) -> None:
        self._study.enqueue_trial({key: self._dimensions[key].number(text) for key, text in trial.params.items()})
        self._asked[trial.number] = self._study.ask(self._distributions)

    def _loss(self, values: list[float]) -> float:
        return statistics.fmean(values) * (-1 if self._search.maximize else 1)

    def _sampler(self, number: int, draw: int) -> optuna.samplers.BaseSampler:
        """Where tpe keeps proposing what has been tried, chance takes over."""
        seed = int(np.random.SeedSequence([self._settings.seed, number, draw]).generate_state(1)[0])
        if self._settings.sampler == "random" or draw >= _LEARNED_DRAWS:
            return optuna.samplers.RandomSampler(seed)
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=self._settings.n_startup_trials)


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(range(len(dimension.choices)))
    if dimension.is_whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
