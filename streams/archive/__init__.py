"""A copy of the log from which learners can be removed, so that the log itself can be trimmed."""
