"""Regression checks for a list of models: each is exact, and costs no more than was recorded."""
