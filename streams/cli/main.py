"""The entry point. Commands import what they need when they run, so that starting stays quick."""

import gc
import sys

import typer

from kst_core.errors import TutorError
from streams.cli import (
    bridge,
    course,
    demo,
    evaluate,
    fit,
    logs,
    operate,
    report,
    schema,
    serve,
    simulate,
    token,
)

_YOUNG_OBJECTS = 100_000  # more than the largest batch makes

app = typer.Typer(
    help="A streaming tutor backend: BKT mastery and KST assessment on Kafka and Redis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in demo, serve, bridge, logs, fit, evaluate, report, simulate, operate, token, schema:
    app.add_typer(module.app)
app.add_typer(course.app, name="course")


def collect_rarely() -> None:
    """Run the garbage collector seldom: a batch's objects are freed by reference count."""
    gc.set_threshold(_YOUNG_OBJECTS)


def main() -> None:
    collect_rarely()
    try:
        app(prog_name="kst-tutor")
    except FileNotFoundError as error:
        sys.exit(f"kst-tutor: {error.filename or error} does not exist; check the path")
    except (TutorError, OSError) as error:
        sys.exit(f"kst-tutor: {error}")
    finally:
        gc.freeze()  # or leaving would take a last walk through all of numba's objects
