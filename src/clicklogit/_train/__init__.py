"""From a table to a model."""

from .train import train

__all__ = ["train"]
