"""Simulated learners and logs."""
