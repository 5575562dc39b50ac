"""The command line: parse, call, print. Commands import what they need, so --help is quick."""

import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from mcengine.errors import Error, UsageError
from mcengine.messages import plural, printable
from mcengine.version import __version__

# Each example, and the files that its grid refers to.
EXAMPLES = {
    "quickstart": (),
    "plugin": ("mine.py",),
    "flagship": (),
    "paper": (),
    "bounds": (),
    "compare": ("compare_methods.py",),
    "table": ("penguins.csv",),
    "primer": ("primer.py",),
    "muller": ("muller.py",),
    "adam": ("adam.py",),
}

_GRID = click.argument("grid", type=click.Path(path_type=Path))
_FOLDER = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
_OUT = click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The results folder.  [default: results/<the grid's stem>]",
)
_WORKERS = click.option(
    "--workers",
    metavar="N",
    type=click.IntRange(min=1),
    help="Tasks at a time. 1 stays in this process.  [default: every usable core]",
)
_MEMORY = click.option(
    "--memory", metavar="SIZE", default="2GB", show_default=True, help="The budget of one worker."
)
_TRIAL_TIMEOUT = click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    help="How long to wait for one trial of your own code.  [default: 30]",
)


def _complain(text: str) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))), err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _complain(str(message))
                return super().invoke(ctx)
        except Error as error:
            _complain(f"Error: {error}")
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise  # which Click answers by ending quietly
        except OSError as error:
            _complain(f"Error: {error}")
            ctx.exit(1)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            resume = " Finished rows are stored: run the same command again to resume."
            click.echo(
                "Interrupted." + (resume if ctx.invoked_subcommand == "run" else ""), err=True
            )
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mcengine")
def main() -> None:
    """Monte Carlo studies of linear classification with missing values.

    Start with: mcengine init && mcengine run grid.toml
    """


@main.command()
@_GRID
@_OUT
@click.option("--address", help="Run on Ray: auto, host:port, ray://host:port, or local.")
@_WORKERS
@_MEMORY
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    help="Fail a repetition of your own code that takes longer.  [default: no limit]",
)
@click.option("--no-report", is_flag=True, help="Store the rows, and build no report.")
def run(
    grid: Path,
    out: Path | None,
    address: str | None,
    workers: int | None,
    memory: str,
    timeout: float | None,
    no_report: bool,
) -> None:
    """Compute the missing rows of a grid, and report on them."""
    from mcengine.cluster.log import lost_log_forgiven
    from mcengine.study import printing, running

    click.get_current_context().with_resource(lost_log_forgiven())
    analysis = running.execute(
        grid, out, address, workers=workers, memory=memory, report=not no_report, timeout=timeout
    )
    (printing.print_answers if no_report else printing.print_results)(analysis)
    printing.print_locations(analysis, None if no_report else analysis.page)
    if causes := printing.failure_lines(analysis):
        raise Error("\n".join(["Rows failed. The next run tries them again.", *causes]))


@main.command()
@_GRID
@_OUT
@_WORKERS
@_MEMORY
@_TRIAL_TIMEOUT
def plan(
    grid: Path, out: Path | None, workers: int | None, memory: str, timeout: float | None
) -> None:
    """Count the rows to do, and estimate their time and memory."""
    from mcengine.study import planning, printing

    printing.print_plan(planning.plan(grid, out, workers, memory, timeout))


@main.command()
@_GRID
@_TRIAL_TIMEOUT
def check(grid: Path, timeout: float | None) -> None:
    """Try the grid's own models, mechanisms, methods, metrics and claims."""
    from mcengine.study import checking, printing

    results, notices = checking.check(grid, timeout)
    printing.print_checks(results, notices)
    if problems := [each.tried.problem for each in results if each.tried.problem]:
        raise Error("\n  ".join(["The check failed:", *dict.fromkeys(problems)]))


@main.command()
@_FOLDER
def report(folder: Path) -> None:
    """Rebuild the report from the stored rows alone."""
    from mcengine.study import printing
    from mcengine.study.analysis import Analysis

    analysis = Analysis.of_folder(folder)
    analysis.build_report()
    printing.print_results(analysis)
    printing.print_locations(analysis, analysis.page)


@main.command()
@_FOLDER
@click.option("--cell", metavar="ID", help="A value of the column `cell`.")
@click.option("--repetition", metavar="R", type=click.IntRange(0, 10**9), help="With --cell.")
@click.option("--sample", metavar="N", type=click.IntRange(min=1), help="Rows.  [default: 20]")
def replay(folder: Path, cell: str | None, repetition: int | None, sample: int | None) -> None:
    """Recompute stored rows, and fail if any differs."""
    if (cell is None) != (repetition is None) or (cell and sample):
        raise click.UsageError("Give either --cell and --repetition, or --sample.")
    from mcengine.study import replaying

    result = replaying.replay(folder, cell, repetition, sample or 20)
    for reason, count in result.passed_over.items():
        click.echo(f"Not replayed: {plural(count, 'row')} from {reason}.")
    causes = [f"The rows were computed, and now replayed, with {each}." for each in result.causes]
    if result.mismatches:
        lines = [
            f"Mismatches, with {plural(result.rows, 'row')} replayed:",
            *result.mismatches[:50],
        ]
        raise Error("\n  ".join([*lines, *(f"A likely cause: {each}" for each in causes)]))
    if result.rows:
        click.echo(f"Replayed {result.rows:,} of the stored rows: all match.")
    for cause in causes:
        click.echo(f"Note: {cause} Rows outside this sample may differ.", err=True)


@main.command()
@click.argument("example", default="quickstart", type=click.Choice(EXAMPLES, case_sensitive=False))
def init(example: str) -> None:
    """Write a commented grid.toml here. It never overwrites."""
    package = Path(__file__).parent
    # A wheel holds the examples inside the package, and a checkout beside it.
    source = (
        package / "examples" if (package / "examples").is_dir() else package.parent / "examples"
    )
    files = {"grid.toml": f"{example}.toml"} | {name: name for name in EXAMPLES[example]}
    for name in files:
        if Path(name).exists() or Path(name).is_symlink():
            raise UsageError(f"{name} exists already. Move it away, or work in another folder.")
    for name, original in files.items():
        with Path(name).open("xb") as file:
            file.write((source / original).read_bytes())
    click.echo(f"Wrote {' and '.join(files)}. Next: mcengine run grid.toml")
