"""Fitting the prediction layer on top of fitted BKT parameters."""

import numpy as np

from kst_core.answers import Answers
from kst_core.course import Course
from kst_core.jit import Bools, Floats, Ints
from kst_core.layout import Layout, ints
from kst_core.parameters import Parameters
from kst_core.predict.features import ITEM_WIDTH, SKILL_WIDTH, WIDTH, F, Shares
from kst_core.predict.layer import Levels
from kst_core.predict.offline import features, laid_out
from kst_core.predict.parameters import Effect, PredictorParameters, SetEffect
from kst_core.predict.regression import regress
from kst_core.predict.sums import Design
from kst_core.predict.tables import NAMES, mean_over_skills

MOST_ANSWERS = 2_000_000  # their features take 260 MB
_SHARE_DOUBT = 10  # how many answers the level above is worth in a share
_DECIMALS = 4


def fit_layer(course: Course, parameters: Parameters, answers: Answers) -> PredictorParameters:
    """Weights shrink toward those that give BKT's own prediction. Needs at least one answer."""
    answers, layout = _sample(answers), Layout(course)
    item = laid_out(course, layout, answers)
    shares = _shares(layout, item, answers.correct)
    as_bkt = np.eye(WIDTH)[F.BKT]
    weights = Levels(
        as_bkt,
        np.zeros((len(layout.variables), SKILL_WIDTH)),
        np.zeros((len(layout.items), ITEM_WIDTH)),
    )
    answered = np.bincount(item, minlength=len(layout.items)) > 0
    unweighted = parameters.model_copy(
        update={"predictor": _to_parameters(layout, answered, shares, weights)}
    )

    # Only the items and variables that were answered take part.
    variables, variable = np.unique(layout.item_map.variable[answered], return_inverse=True)
    design = Design(
        features(course, layout, unweighted, answers),
        np.require(answers.correct, np.bool_, "CW"),
        ints(answered.cumsum() - 1)[item],
        ints(variable),
    )
    fitted = regress(design, as_bkt, SKILL_WIDTH, ITEM_WIDTH)
    weights.variables[variables], weights.items[answered] = fitted.variables, fitted.items
    return _to_parameters(layout, answered, shares, weights._replace(course=fitted.course))


def _sample(answers: Answers) -> Answers:
    """At most MOST_ANSWERS, of learners drawn at random. The last one drawn may be cut short."""
    if len(answers) <= MOST_ANSWERS:
        return answers
    learners = len(answers.learner_ids)
    bounds = answers.learner.searchsorted(np.arange(learners + 1, dtype=answers.learner.dtype))
    drawn = np.random.default_rng(0).permutation(learners)
    sizes = np.diff(bounds)[drawn]
    room = MOST_ANSWERS - (sizes.cumsum() - sizes)
    keep = np.zeros(len(answers), bool)
    for learner, size in zip(drawn[room > 0], np.minimum(sizes, room), strict=False):
        keep[bounds[learner] : bounds[learner] + size] = True
    return answers.where(keep)


def _shares(layout: Layout, item: Ints, correct: Bools) -> Shares:
    """An item's share shrinks toward its skills', and those toward the course's."""
    links = layout.item_map
    rights = np.bincount(item, correct, len(layout.items))
    counts = np.bincount(item, minlength=len(layout.items))
    course = float(correct.mean())

    def per_skill(of_items: Floats) -> Floats:
        of_links = of_items.repeat(np.diff(links.first_link))
        return np.bincount(links.skill, of_links, len(layout.variables))

    skills = (per_skill(rights) + _SHARE_DOUBT * course) / (per_skill(counts) + _SHARE_DOUBT)
    items = (rights + _SHARE_DOUBT * mean_over_skills(links, skills)) / (counts + _SHARE_DOUBT)
    return Shares(course, skills, items)


def _to_parameters(
    layout: Layout, answered: Bools, shares: Shares, weights: Levels
) -> PredictorParameters:
    course, variables, items, skill_shares, item_shares = (
        values.round(_DECIMALS).tolist() for values in (*weights, shares.skills, shares.items)
    )
    seen = {layout.variables[at]: at for at in np.unique(layout.item_map.variable[answered])}
    skills = {skill: layout.skill_index[skill] for variable in seen for skill in variable}
    return PredictorParameters(
        share=round(shares.course, _DECIMALS),
        weights=dict(zip(NAMES, course, strict=True)),
        skills={skill: Effect(skill_shares[at], variables[at]) for skill, at in skills.items()},
        skill_sets=tuple(SetEffect(v, variables[at]) for v, at in seen.items() if len(v) > 1),
        items={
            layout.item_ids[at]: Effect(item_shares[at], items[at])
            for at in np.flatnonzero(answered).tolist()
        },
    )
