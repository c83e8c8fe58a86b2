"""Bayesian Knowledge Tracing: the update and its fit."""
