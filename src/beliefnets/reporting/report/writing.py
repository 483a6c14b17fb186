"""From a sweep's folder to its report."""

__all__ = ["FILES_FOLDER", "REPORT_FILE", "report_images", "write_report"]

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from beliefnets.errors import BeliefnetsError
from beliefnets.reporting.report.best import best_settings
from beliefnets.reporting.report.blocks import Chart, Note, Section, TableBlock, counted
from beliefnets.reporting.report.confusion import confusion_blocks
from beliefnets.reporting.report.curves import curve_charts
from beliefnets.reporting.report.drawing import drawing_style
from beliefnets.reporting.report.entries import Entry, make_entries, swept_keys
from beliefnets.reporting.report.gallery import job_pictures, named_figures
from beliefnets.reporting.report.markup import render_page, to_latex, to_markdown
from beliefnets.reporting.report.paired import paired_tables
from beliefnets.reporting.report.provenance import alerts, origin_blocks, problem_blocks
from beliefnets.reporting.report.reading import Sweep
from beliefnets.reporting.report.results import appendix_tables, result_tables
from beliefnets.reporting.report.search import best_blocks, importance_blocks, trial_blocks
from beliefnets.reporting.report.swept import swept_charts
from beliefnets.reporting.search import is_cut_short
from beliefnets.storage.atomic import atomic_write, write_text
from beliefnets.storage.formats import Format
from beliefnets.storage.search import Search

REPORT_FILE = "report.html"
_NAMED_IN_TITLE = 3
FILES_FOLDER = "report"
_LIST_FILE, _LIST = f"{FILES_FOLDER}/.files.json", Format("report-files", 1)
_SUFFIXES = (".md", ".tex", ".png", ".pdf")


def write_report(sweep: Sweep) -> list[str]:
    """Returns the names of the PNG files of ``report.figures``. The sweep's ``damage`` gains what was left out."""
    entries = make_entries(sweep.settings)
    with drawing_style():
        named = named_figures(sweep)
        charts = list(named.values())
        made = (
            _search_sections(sweep, sweep.search, entries, charts)
            if sweep.search
            else _sections(sweep, entries, charts)
        )
    sections, remarks = _with_content(made)
    figures = {f"{name}.png": chart.png for name, chart in named.items()}
    files = figures | _block_files(sections)
    page = render_page(_title(entries), _facts(sweep, entries), alerts(sweep, entries) + remarks, sections)
    _replace_files(sweep.folder, files | {REPORT_FILE: page.encode(errors="backslashreplace")})
    return list(figures)


def report_images(folder: Path) -> list[Path]:
    """The figures of the folder's report, in the order of its page."""
    return [folder / name for name in _read_list(folder) if Path(name).match(f"{FILES_FOLDER}/*.png")]


def _with_content(made: Sequence[Section]) -> tuple[list[Section], list[str]]:
    """A section that only says why it has nothing gets no heading.

    Its remarks end the first section. If that has nothing either, they are returned, for the top of the page.
    """
    sections, remarks = list[Section](), list[Note]()
    for section in made:
        notes = [block for block in section.blocks if isinstance(block, Note) and not block.alert]
        if len(notes) < len(section.blocks):
            sections.append(section)
        else:
            remarks += notes
    if made[0] is not sections[0]:
        return sections, [note.text for note in remarks]
    sections[0].blocks.extend(remarks)
    return sections, []


def _sections(sweep: Sweep, entries: Sequence[Entry], named: list[Chart]) -> list[Section]:
    """The failures come after every section that may find a damaged file."""
    return [
        Section("results", "Results", result_tables(entries)),
        Section("swept", "Across the sweep", [*swept_charts(entries), *named]),
        Section("paired", "Paired comparisons", paired_tables(entries)),
        Section("best", "Best setting", best_settings(entries)),
        Section("curves", "Learning curves", curve_charts(sweep, entries)),
        Section("confusion", "Confusion matrices", confusion_blocks(sweep, entries)),
        Section("pictures", "Samples and pictures", job_pictures(sweep, entries)),
        Section("failures", "Failed jobs and warnings", problem_blocks(sweep, entries)),
        Section("command", "Command and environment", origin_blocks(sweep)),
        Section("appendix", "All the numbers", appendix_tables(sweep, entries)),
    ]


def _search_sections(sweep: Sweep, search: Search, entries: Sequence[Entry], named: list[Chart]) -> list[Section]:
    """Trials are not compared in pairs: the search has chosen them by their results, so no p-value would hold."""
    jobs = {sweep.folder / name for trial in search.ranked()[:1] for name in search.folders(trial)}
    best = [entry for entry in entries if jobs & entry.setting.jobs.keys()]
    start = Path(sweep.launch.working_dir if sweep.launch else sweep.folder)
    folder = sweep.folder.relative_to(start) if sweep.folder.is_relative_to(start) else sweep.folder
    results = sweep.results
    cut_short = {trial.number for trial in search.trials if is_cut_short(search, trial, results, sweep.folder)}
    return [
        Section("best", "Best trial", best_blocks(search, folder)),
        Section("search", "Trials", [*trial_blocks(search, cut_short), *named]),
        Section("mattered", "Which settings mattered", importance_blocks(search)),
        Section("curves", "The best trial's learning curves", curve_charts(sweep, best) if best else []),
        Section("failures", "Failed jobs and warnings", problem_blocks(sweep, entries)),
        Section("command", "Command and environment", origin_blocks(sweep)),
    ]


def _block_files(sections: Sequence[Section]) -> dict[str, bytes]:
    """Also gives a number to each block whose name is taken."""
    files: dict[str, bytes] = {}
    taken = {section.anchor for section in sections}
    for block in (block for section in sections for block in section.blocks if isinstance(block, TableBlock | Chart)):
        names = itertools.chain([block.name], (f"{block.name}_{number}" for number in itertools.count(2)))
        block.name = next(name for name in names if name not in taken)
        taken.add(block.name)
        if isinstance(block, TableBlock):
            forms = {"md": to_markdown(block).encode(), "tex": to_latex(block).encode()}
        else:
            forms = {"png": block.png, "pdf": block.pdf}
        files |= {f"{FILES_FOLDER}/{block.name}.{suffix}": content for suffix, content in forms.items()}
    return files


def _title(entries: Sequence[Entry]) -> str:
    models = [entry for entry in entries if not entry.is_study]
    if not models:
        return _listed(entries, "model", "studies")
    return f"{_listed(models, 'model', 'models')} on {_listed(models, 'data', 'data sets')}"


def _listed(entries: Sequence[Entry], key: str, plural: str) -> str:
    *others, last = dict.fromkeys(entry.names[key] for entry in entries)
    if len(others) >= _NAMED_IN_TITLE:
        return f"{len(others) + 1} {plural}"
    return f"{', '.join(others)} and {last}" if others else last


def _facts(sweep: Sweep, entries: Sequence[Entry]) -> list[str]:
    if sweep.search is not None:
        counts = counted(len(sweep.search.trials), "trial"), counted(len(sweep.finished), "finished job")
        return [sweep.folder.name, *counts, f"searched: {', '.join(sweep.search.space)}"]
    facts = [sweep.folder.name, counted(len(sweep.finished), "finished job"), counted(len(entries), "setting")]
    facts.append(counted(len({result.seed for result in sweep.results.values()}), "seed"))
    keys = swept_keys(entries)
    return [*facts, f"swept: {', '.join(keys)}"] if keys else facts


def _replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files, by their paths from the folder, and remove what the last report wrote and this one does not."""
    stale = [name for name in _read_list(folder) if name not in files]
    # Listed before they are written, so that the next report also clears up after one that was killed.
    _write_list(folder, [*files, *stale])
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    for path in (folder / name for name in stale):
        if path.suffix in _SUFFIXES and path.resolve().is_relative_to(folder) and path.is_file():
            path.unlink(missing_ok=True)
    if stale:
        _write_list(folder, files)


def _read_list(folder: Path) -> list[str]:
    """Without a readable list, no file is known to be ours."""
    with suppress(BeliefnetsError, OSError, ValueError, KeyError, TypeError):
        names = _LIST.open(json.loads((folder / _LIST_FILE).read_bytes()), folder / _LIST_FILE)["files"]
        return [name for name in names if isinstance(name, str) and "\0" not in name]
    return []


def _write_list(folder: Path, names: Iterable[str]) -> None:
    write_text(folder / _LIST_FILE, json.dumps(_LIST.stamp({"files": list(names)}), indent=2) + "\n")
