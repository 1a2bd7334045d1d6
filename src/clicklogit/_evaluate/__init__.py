"""Measuring a model on labelled rows, and showing what it holds."""
