"""From a course and its parameters to the arrays that the prediction layer reads."""

from collections.abc import Iterable

import numpy as np

from kst_core.bkt.update import Tracer
from kst_core.errors import TutorError
from kst_core.jit import Bools, Floats
from kst_core.layout import ItemMap, Layout
from kst_core.parameters import Parameters
from kst_core.predict.features import ITEM_WIDTH, SKILL_WIDTH, WIDTH, F, Shares
from kst_core.predict.layer import Levels, Predictor
from kst_core.predict.parameters import PredictorParameters

NAMES = [feature.name.lower() for feature in F]


def build_predictor(parameters: Parameters, layout: Layout, tracer: Tracer) -> Predictor:
    """A skill that the fit never saw follows the course, and an item its skills."""
    layer = parameters.predictor or PredictorParameters(share=0.5, weights=dict.fromkeys(NAMES, 0))
    _check_shapes(layer)
    skill_shares = np.full(len(layout.variables), layer.share)
    variables = np.zeros((len(layout.variables), SKILL_WIDTH))
    for skill, at in layout.skill_index.items():
        if effect := layer.skills.get(skill):
            skill_shares[at], variables[at] = effect
    sets = dict(layer.skill_sets)
    for skills, at in layout.variable_index.items():
        if len(skills) > 1:
            members = [layout.skill_index[skill] for skill in skills]
            variables[at] = sets.get(skills) or variables[members].mean(axis=0)

    item_shares = mean_over_skills(layout.item_map, skill_shares)
    items = np.zeros((len(layout.items), ITEM_WIDTH))
    for item, at in layout.item_index.items():
        if effect := layer.items.get(item):
            item_shares[at], items[at] = effect

    return Predictor(
        tracer,
        layout.item_map,
        parameters.predictor is not None,
        trusted_items(layout, layer.trusted),
        Shares(layer.share, skill_shares, item_shares),
        Levels(np.array([layer.weights[name] for name in NAMES]), variables, items),
        np.zeros(WIDTH, np.float32),
    )


def trusted_items(layout: Layout, skills: Iterable[str]) -> Bools:
    """The items that need no skill but these."""
    trusted = set(skills)
    return np.array([trusted.issuperset(item.skills) for item in layout.items], bool)


def mean_over_skills(items: ItemMap, of_skills: Floats) -> Floats:
    """For each item, the mean of its skills' values."""
    sums: Floats = np.add.reduceat(of_skills[items.skill], items.first_link[:-1])
    return sums / np.diff(items.first_link)


def _check_shapes(layer: PredictorParameters) -> None:
    if (
        set(layer.weights) != set(NAMES)
        or any(len(e.weights) != SKILL_WIDTH for e in layer.skills.values())
        or any(len(e.weights) != SKILL_WIDTH for e in layer.skill_sets)
        or any(len(e.weights) != ITEM_WIDTH for e in layer.items.values())
    ):
        raise TutorError(
            "the parameters' predictor does not have one weight for each feature; "
            "run `kst-tutor fit` again, or remove the predictor"
        )
