"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Told how much of the work is done, and how much there is."""
