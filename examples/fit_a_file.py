"""Fit L2, elastic net and L1 to a file of yours, and show how near the optimum each one ends.

python examples/fit_a_file.py a9a.svm.gz           # LIBSVM text
python examples/fit_a_file.py train.csv click      # a CSV file and its label; needs pandas
"""

import sys
import time

import numpy as np

from clicklogit import FeatureEncoder, LogisticRegression, read_libsvm

if len(sys.argv) == 2:
    X, y = read_libsvm(sys.argv[1])
elif len(sys.argv) == 3:
    import pandas as pd

    table = pd.read_csv(sys.argv[1], dtype=str)  # as text, so that ids stay exact
    y = table.pop(sys.argv[2])
    X = FeatureEncoder().fit_transform(table)
else:
    sys.exit(__doc__)

print(f"{X.shape[0]:,} rows, {X.shape[1]:,} columns, {X.nnz:,} non-zeros")
for name, l1_ratio in [("L2", 0), ("elastic net", 0.5), ("L1", 1)]:
    start = time.perf_counter()
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    print(
        f"{name:<12}{time.perf_counter() - start:7.2f} s{model.n_iter_[0]:4} epochs  "
        f"converged: {model.converged_}  duality gap: {model.duality_gap_:.0e}  "
        f"weights: {np.count_nonzero(model.coef_):,}"
    )
