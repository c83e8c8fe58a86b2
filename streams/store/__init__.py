"""Learner state, answer history and applied offsets in Redis."""
