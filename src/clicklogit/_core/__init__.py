"""Checked rows, the objective, the model and threads."""
