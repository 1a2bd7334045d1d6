"""Rare clicks: imbalance, a threshold, calibration and an L1 path, on synthetic rows.

python examples/rare_clicks.py [PICTURE]      # needs pip install ".[report]"
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_auc_score

from clicklogit import LogisticRegression, LogisticRegressionCV, regularization_path
from clicklogit.datasets import one_hot
from clicklogit.metrics import calibration, normalized_entropy

# Keep a tenth of the generator's clicks, which leaves about 3 in 100 rows.
rng = np.random.default_rng(0)
X, y = one_hot(150_000)
kept = (y == 0) | (rng.random(len(y)) < 0.1)
X, y = X[kept], y[kept]
train, tune, test = np.split(np.arange(len(y)), [len(y) * 6 // 10, len(y) * 8 // 10])

# Imbalance needs no cure. Class weights only spoil the probabilities, and dropping negatives to
# save time is safe once the model is told.
plain = LogisticRegressionCV().fit(X[train], y[train])
sample = train[(y[train] == 1) | (rng.random(len(train)) < 0.2)]
models = {
    "plain": plain,
    "balanced classes": LogisticRegression(C=plain.C_, class_weight="balanced").fit(
        X[train], y[train]
    ),
    "a fifth of the negatives": LogisticRegression(C=plain.C_, negative_sample_rate=0.2).fit(
        X[sample], y[sample]
    ),
}
figure = Figure(figsize=(13, 4), layout="constrained")
reliability, cutoff, weights = figure.subplots(1, 3)
print(f"{y.mean():.1%} of the rows are clicks; C={plain.C_:.3g}")
for name, model in models.items():
    p = model.predict_proba(X[test])[:, 1]
    print(
        f"{name:<26}AUC {roc_auc_score(y[test], p):.3f}  "
        f"normalised entropy {normalized_entropy(y[test], p):.3f}  "
        f"predicted/observed {calibration(y[test], p):.2f}"
    )
    observed, predicted = calibration_curve(y[test], p, n_bins=8, strategy="quantile")
    reliability.loglog(predicted, observed, "o-", label=name)
reliability.plot([0.005, 0.2], [0.005, 0.2], "--", color="grey")
reliability.set(title="Calibration", xlabel="predicted", ylabel="observed")

# Hardly a row reaches 0.5, so choose the threshold, on rows that the fit has not seen.
precision, recall, thresholds = precision_recall_curve(y[tune], plain.predict_proba(X[tune])[:, 1])
f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
best = thresholds[f1.argmax()]
print(f"F1 is best at the threshold {best:.3f}")
for name, curve in [("precision", precision[:-1]), ("recall", recall[:-1]), ("F1", f1)]:
    cutoff.plot(thresholds, curve, label=name)
cutoff.axvline(best, linestyle="--", color="grey")
cutoff.set(title="Choosing a threshold", xlabel="threshold")

path = regularization_path(X[train], y[train], Cs=12, l1_ratio=1)
coefs = path.coefs[:, 0]
first = np.argsort(-np.count_nonzero(coefs, axis=0), kind="stable")[:15]
weights.semilogx(path.Cs, coefs[:, first])
weights.set(title="L1 path: the first 15 weights to enter", xlabel="C", ylabel="weight")

reliability.legend()
cutoff.legend()
picture = sys.argv[1] if len(sys.argv) > 1 else "rare_clicks.png"
figure.savefig(picture, dpi=110)
print(f"Saved {picture}")
