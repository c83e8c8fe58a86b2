"""What a fit learns about the knowledge structure and its items."""

from pydantic import Field

from kst_core.course import Probability, Strict


class ErrorRates(Strict):
    slip: Probability = 0.1
    guess: Probability = 0.2


class KstParameters(Strict):
    items: dict[str, ErrorRates] = Field(default_factory=dict)
