"""Readers, the row cache and the model file."""
