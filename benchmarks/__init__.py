"""Speed and memory beside other tools. Run ``python -m benchmarks --help`` in the checkout."""

import os

THREADS = 2

# Set before NumPy loads, or the peers' BLAS and OpenMP would take every core.
for _pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_pool] = str(THREADS)
