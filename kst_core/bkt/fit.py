"""The BKT fit behind the library, the `fit` command and the periodic refit."""

from collections.abc import Callable

import numpy as np

from kst_core.answers import Answers
from kst_core.bkt.design import Design
from kst_core.bkt.em import Problem
from kst_core.bkt.expect import INIT
from kst_core.bkt.options import BktOptions
from kst_core.bkt.results import collect
from kst_core.bkt.sequences import Sequences, split_by_skill
from kst_core.bkt.skill import SkillFit, limits_of, starting_values
from kst_core.bkt.stopping import Ends, inactive_learners, prefer_quitting, study_ends
from kst_core.course import Course, Item, Skill
from kst_core.errors import TutorError
from kst_core.jit import Bools, Floats, Ints
from kst_core.layout import ints
from kst_core.parameters import Parameters

MAX_GROUPS = 1000  # the stream holds a number for each group and skill

_DEFAULTS = BktOptions()
_POOLED_ANSWERS = 50_000


def fit_bkt(
    course: Course,
    answers: Answers,
    options: BktOptions = _DEFAULTS,
    start: Parameters | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Parameters:
    """Fit every skill of the course by EM. Each skill of a multi-skill item gets the answer.

    Args:
        start: an earlier fit, to start from in place of the course's values.
        progress: told the answers done and their total, after each skill.
    """
    if not len(answers):
        raise TutorError("there are no answers to fit: check that the log's items are the course's")
    _check_kinds(course, options)
    groups, group_of = _number_groups(answers) if options.init_by_group else ([], None)
    start, sequences = start or Parameters(), split_by_skill(course, answers)
    seen = [index for index, links in enumerate(sequences.links) if links]
    ended, ends = _find_ends(answers, sequences, seen, options)
    models = [True] if options.quits else [False, True] if ends else [False]
    pooled = _pool(sequences, ended, models, options)

    fits, done = [], 0
    for index in seen:
        fit = SkillFit(course, index, sequences, ended, options, start)
        for quitting in models if options.quits or index in ends else [False]:
            fit.solve(pooled[quitting], quitting)
        fits.append(fit)
        done += len(fit.codes)
        if progress:
            progress(done, len(sequences.codes))

    contested = [fit for fit in fits if fit.index in ends]
    if contested:
        gains = [
            f.estimates[True].log_likelihood - f.estimates[False].log_likelihood for f in contested
        ]
        for fit, quitting in zip(
            contested, prefer_quitting(list(ends.values()), gains).tolist(), strict=True
        ):
            fit.quitting = quitting
    for fit in fits:
        fit.restrain(pooled[fit.quitting], course.practice.mastery)
        fit.finish(groups, group_of)
    quitting = 2 * sum(fit.quitting for fit in fits) > len(fits)
    return collect(course, answers, fits, pooled[quitting], quitting, options, start)


def _find_ends(
    answers: Answers, sequences: Sequences, seen: list[int], options: BktOptions
) -> tuple[Bools, dict[int, Ends]]:
    """The sequences whose ends are read as quits, and the skills where that is still in doubt."""
    if options.plain and not options.quits:
        return np.zeros(len(sequences.learner), bool), {}
    ended = inactive_learners(answers, options.active_days)[sequences.learner]
    ends = {}
    for index in [] if options.quits else seen:
        span = sequences.span(index)
        found = study_ends(sequences, index, ended[span])
        ended[span] = found.unexplained
        if found.unexplained.any():
            ends[index] = found
    return ended, ends


def _pool(
    sequences: Sequences, ended: Bools, models: list[bool], options: BktOptions
) -> dict[bool, Floats]:
    """Fit an even sample of the sequences as one skill, without or with quitting."""
    chosen = np.arange(0, len(ended), -(-len(sequences.codes) // _POOLED_ANSWERS))
    skill = Skill(id="pooled")
    defaults = starting_values(skill, Parameters())
    design = Design([Item(id=skill.id, skills=(skill.id,))], limits_of(skill, defaults, options))
    text = sequences.text(chosen, slice(None), design, np.full(len(chosen), INIT), ended[chosen])
    problem = Problem(design, text)
    return {
        quitting: problem.solve([defaults], defaults, _DEFAULTS.pooling, quitting, options).values
        for quitting in models
    }


def _check_kinds(course: Course, options: BktOptions) -> None:
    by_kind = "kind" in (options.learn_by, options.guess_slip_by)
    if by_kind and not any(item.kind for item in course.all_items):
        raise TutorError("no item has a kind to fit by: give items a `kind` in the course file")


def _number_groups(answers: Answers) -> tuple[list[str], Ints]:
    """The groups, and each learner's index among them, or −1."""
    groups = sorted({group for group in answers.groups or () if group})
    if not groups:
        raise TutorError("no learner has a group to fit by: add a `group` column to the log")
    if len(groups) > MAX_GROUPS:
        raise TutorError(f"{len(groups):,} groups are over the limit of {MAX_GROUPS:,}: merge some")
    index: dict[str | None, int] = {group: n for n, group in enumerate(groups)}
    return groups, ints([index.get(group, -1) for group in answers.groups or ()])
