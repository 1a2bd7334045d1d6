"""Choosing a model's terms, and a penalty for each, from the rows."""
