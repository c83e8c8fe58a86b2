"""The demo: the whole system on one machine, with simulated learners or a real log."""

from pathlib import Path

FRACTIONS = Path(__file__).with_name("fractions.yaml")
