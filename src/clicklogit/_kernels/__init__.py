"""Compiled loops. Each runs one block of rows without the GIL, and returns."""
