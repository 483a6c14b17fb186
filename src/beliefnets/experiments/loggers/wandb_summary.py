"""A sweep's own W&B run: its table, its report, and its charts."""

__all__ = ["log_summary", "native_charts", "summary_table"]

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from beliefnets.errors import BeliefnetsError, warn
from beliefnets.experiments.loggers.wandb_keys import metric_key, plain_key
from beliefnets.experiments.loggers.wandb_session import Session
from beliefnets.metrics import Metric
from beliefnets.reporting.summary import Setting, summary_rows
from beliefnets.settings.loggers import LoggerSettings
from beliefnets.storage.launch import Launch


def log_summary(logger: LoggerSettings, folder: Path, settings: Sequence[Setting], page: Path) -> None:
    """Called once the folder holds the sweep's summary, figures and report."""
    from beliefnets.reporting.report.writing import report_images  # matplotlib is slow to import

    launch, name = Launch.read(folder), folder.resolve().name
    session = Session(
        logger,
        folder,
        # A resumed sweep brings its own summary up to date.
        id=launch.id,
        name=f"{name} summary",
        group=logger.group or f"{name[:100]} summary",
        job_type="summary",
        config={"overrides": launch.overrides, "jobs": len(launch.jobs), "sweep_name": name},
    )
    try:
        with session, session.logging() as run:
            import wandb

            table = summary_table(*summary_rows(settings))
            images = {f"sweep_figures/{path.stem}": wandb.Image(str(path)) for path in report_images(folder)}
            report = wandb.Html(page.read_text(encoding="utf-8"), inject=False)
            # A search's trials differ in all keys at once, so no line joins them.
            charts = {} if launch.search else native_charts(settings)
            run.log({"summary": table, "report": report, **images, **charts})
    except (BeliefnetsError, OSError) as error:
        warn(f"The sweep has no summary run. {error}")


def summary_table(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Any:
    import wandb

    if len(rows) > (most := wandb.Table.MAX_ROWS):
        warn(f"W&B's summary table has only the first {most:,} of {len(rows):,} rows. summary.csv has them all.")
    return wandb.Table(list(columns), [[row.get(column) for column in columns] for row in rows[:most]])


def native_charts(settings: Sequence[Setting]) -> dict[str, Any]:
    """The report's figures across the sweep, as W&B's own lines and bars. Each one's table has the 95% intervals."""
    import wandb

    from beliefnets.reporting.report.entries import make_entries
    from beliefnets.reporting.report.swept import MOST_CHARTS, swept_panels

    charts: dict[str, Any] = {}
    for panel in swept_panels(make_entries(settings))[:MOST_CHARTS]:
        value = panel.entries[0].statistics[panel.metric]
        # Vega would read a dot in a column's name as a path.
        x, y = plain_key(panel.key or "row"), plain_key(f"{panel.metric} {value.unit}")
        rows: list[list[Any]] = []
        for label, line in zip(panel.labels(), panel.lines, strict=True):
            for entry in line:
                place, own = float(entry.names[panel.key]) if panel.key else len(rows), entry.statistics[panel.metric]
                rows.append([label, place, own.mean, *(entry.interval(panel.metric) or (None, None)), own.trials])
        table = wandb.Table(["setting", x, y, "low", "high", "trials"], rows)
        title = ", ".join(filter(None, [f"Mean {panel.metric}", value.basis, panel.title]))
        metric = metric_key(panel.metric, Metric(value.mean, value.unit, value.basis), "job").replace("/", "_")
        key = "_".join(filter(None, [f"sweep/{metric}", panel.key and f"against_{x}", plain_key(panel.title)]))
        if key in charts:
            key += f"_{len(charts)}"
        charts[key] = (
            wandb.plot.line(table, x, y, "setting", title) if panel.key else wandb.plot.bar(table, "setting", y, title)
        )
    return charts
