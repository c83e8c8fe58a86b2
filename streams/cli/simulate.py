"""The command that writes a log from known parameters."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from kst_core import limits
from kst_core.errors import TutorError, explain
from streams.cli.options import ParamsFile, load_parameters
from streams.cli.progress import progress, say

if TYPE_CHECKING:
    from kst_core.course import Course
    from kst_core.parameters import Parameters

app = typer.Typer()

Rate = Annotated[
    float | None,
    typer.Option(min=0, max=1, show_default=False, rich_help_panel="Values for every skill"),
]


@app.command()
def simulate(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .csv, .tsv, .jsonl or .parquet file. Default: CSV on standard output.",
        ),
    ] = None,
    course_file: Annotated[Path | None, typer.Option("--course", help="A course file.")] = None,
    params: ParamsFile = None,
    skills: Annotated[
        int | None,
        typer.Option(min=1, max=limits.SKILLS, help="How many, without a file. Default: 1."),
    ] = None,
    learners: Annotated[int, typer.Option(help="Each practises every skill.")] = 1000,
    length: Annotated[
        int | None,
        typer.Option(help="Most answers to a skill. Default: 10; with quitting or a streak, 1000."),
    ] = None,
    streak: Annotated[
        int | None, typer.Option(help="Stop a skill after this many right answers in a row.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same log.")] = 0,
    init: Rate = None,
    learn: Rate = None,
    guess: Rate = None,
    slip: Rate = None,
    forget: Rate = None,
    quit0: Rate = None,
    quit1: Rate = None,
) -> None:
    """Write a log from known BKT parameters.

    After each answer a learner leaves the skill with probability quit0, or quit1 once mastered.
    """
    from pydantic import ValidationError

    from kst_core.bkt.options import NAMES
    from kst_core.files.logs.write import log_format, write_log
    from kst_core.simulate.logs import Plan, simulate_log

    if output:
        log_format(output)
    rates = zip(NAMES, (init, learn, guess, slip, forget, quit0, quit1), strict=True)
    try:
        plan = Plan(learners=learners, length=length, streak=streak, seed=seed)
        course, parameters = _load(course_file, params, skills)
        parameters = _override(course, parameters, {k: v for k, v in rates if v is not None})
    except ValidationError as error:
        raise TutorError(explain(error)) from None

    with progress("Simulating") as report:
        answers = simulate_log(course, parameters, plan, report)
    if output:
        with progress(f"Writing {output.name}"):
            write_log(course, answers, output)
        say(f"Wrote {len(answers):,} answers by {learners:,} learners to {output}")
        return
    with TemporaryDirectory(prefix="kst-tutor-") as folder:
        write_log(course, answers, file := Path(folder, "log.csv"))
        with file.open("rb") as text:
            shutil.copyfileobj(text, sys.stdout.buffer)


def _load(
    course_file: Path | None, params: Path | None, skills: int | None
) -> tuple[Course, Parameters]:
    """Without a course file, each skill has one item."""
    from kst_core.course import Course, Skill
    from kst_core.files.course_file import read_course
    from kst_core.parameters import Parameters

    if skills and (course_file or params):
        raise TutorError("--course and --params name the skills themselves; leave out --skills")
    course = read_course(course_file) if course_file else None
    parameters = load_parameters(params, course) or Parameters()
    names = parameters.skills or [f"s{n}" for n in range(1, (skills or 1) + 1)]
    return course or Course(id="simulated", skills=tuple(Skill(id=n) for n in names)), parameters


def _override(course: Course, parameters: Parameters, rates: dict[str, float]) -> Parameters:
    from kst_core.parameters import SkillParameters

    skills = {
        skill.id: SkillParameters(
            **dict(parameters.skills.get(skill.id, ())) | dict(parameters.bkt(skill)) | rates
        )
        for skill in course.skills
    }
    return parameters.model_copy(update={"skills": skills})
