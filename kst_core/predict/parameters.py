"""What a fit learns for the prediction layer."""

from kst_core.course import Strict


class PredictorParameters(Strict):
    intercept: float = 0.0
