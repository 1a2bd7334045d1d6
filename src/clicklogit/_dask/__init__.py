"""Rows on a Dask cluster. Only this package and its clients import Dask."""

try:
    import distributed  # noqa: F401
except ImportError:
    raise ImportError('a cluster needs Dask: pip install ".[dask]" in the source folder') from None
