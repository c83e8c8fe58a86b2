"""The parameter file: what a fit learns about a course."""

from typing import Any, Literal

from pydantic import Field

from kst_core.course import Bkt, Probability, Strict
from kst_core.kst.parameters import KstParameters
from kst_core.predict.parameters import PredictorParameters


class SkillParameters(Bkt):
    quit0: Probability | None = None
    quit1: Probability | None = None


class Parameters(Strict):
    format: Literal[1] = 1
    skills: dict[str, SkillParameters] = Field(default_factory=dict)
    kst: KstParameters = KstParameters()
    predictor: PredictorParameters | None = None
    diagnostics: dict[str, Any] = Field(default_factory=dict)
