"""How well `p_correct` predicts learners that the fit has not seen."""
