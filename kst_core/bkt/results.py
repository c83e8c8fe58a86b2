"""From fitted skills to the parameter file and its diagnostics."""

from typing import Any

import numpy as np

from kst_core.answers import Answers
from kst_core.bkt.expect import FORGET, GUESS, QUIT0, SLIP
from kst_core.bkt.options import MARGIN, NAMES, BktOptions
from kst_core.bkt.precision import standard_errors
from kst_core.bkt.skill import SkillFit, limits_of, starting_values
from kst_core.course import Bkt, Course
from kst_core.jit import Floats
from kst_core.parameters import Parameters

_LOOSE = 0.1  # a standard error above this leaves a parameter weakly determined
_UNINFORMATIVE = 0.9  # above this guess + slip, answers say little about mastery


def collect(
    course: Course,
    answers: Answers,
    fits: list[SkillFit],
    pooled: Floats,
    quitting: bool,
    options: BktOptions,
    start: Parameters,
) -> Parameters:
    """`quitting` says whether `pooled` was fitted with it."""
    file: dict[str, Any] = {"skills": {}, "kinds": {}, "items": {}, "groups": {}}
    errors = standard_errors([(f.problem, f.estimates[f.quitting], f.quitting) for f in fits])
    reports = {}
    for fit, row in zip(fits, errors.round(4).tolist(), strict=True):
        design, estimate = fit.final
        skill, values = fit.skill.id, estimate.values.tolist()
        file["skills"][skill] = _entry(values, options.forgets, fit.quitting)
        for n, parameter in design.extras():
            for section, name in parameter.places:
                place = file[section].setdefault(name, {})
                if section == "groups":
                    place[skill] = values[n]
                else:
                    place.setdefault(skill, {})[NAMES[parameter.role]] = values[n]
        reports[skill] = _report(fit, row)

    for unseen in (skill for skill in course.skills if skill.id not in reports):
        own = starting_values(unseen, start)
        known = own if unseen.bkt != Bkt() else pooled
        values = known.clip(*np.transpose(limits_of(unseen, own, options))).tolist()
        file["skills"][unseen.id] = _entry(values, options.forgets, quitting and known is pooled)

    file["skills"] = {skill.id: file["skills"][skill.id] for skill in course.skills}
    diagnostics = {
        "log_likelihood": sum(report["log_likelihood"] for report in reports.values()),
        "answers": len(answers),
        "learners": 1 + int(np.count_nonzero(answers.learner[1:] != answers.learner[:-1])),
        "converged": all(report["converged"] for report in reports.values()),
        "weak": [s.id for s in course.skills if s.id not in reports or reports[s.id]["weak"]],
        "skills": reports,
    }
    entry = _entry(pooled.tolist(), options.forgets, quitting)
    return Parameters(**file, pooled=entry, diagnostics={"bkt": diagnostics})


def _entry(values: list[float], forgetting: bool, quitting: bool) -> Any:
    names = [*NAMES[:FORGET], *NAMES[FORGET:QUIT0] * forgetting, *NAMES[QUIT0:] * quitting]
    entry = {name: values[NAMES.index(name)] for name in names}
    if entry["guess"] + entry["slip"] >= 1:  # no item uses both, so the fit did not compare them
        entry["guess"] = min(entry["guess"], 1 - MARGIN)
        entry["slip"] = max(1 - MARGIN - entry["guess"], 0.0)
    return entry


def _report(fit: SkillFit, errors: list[float]) -> dict[str, Any]:
    whole, estimate = fit.estimates[fit.quitting], fit.final[1]
    right = int(np.count_nonzero(fit.codes & 1))
    return {
        "log_likelihood": estimate.log_likelihood,
        "answers": len(fit.codes),
        "right": right,
        "learners": len(fit.ended),
        "converged": estimate.converged,
        "weak": right in (0, len(fit.codes))
        or max(errors[:QUIT0]) > _LOOSE
        or bool(whole.values[GUESS] + whole.values[SLIP] > _UNINFORMATIVE),
        "standard_errors": {
            name: error for name, error in zip(NAMES, errors, strict=True) if error
        },
    }
