"""How this folder was made, from synthetic rows. Its files must never be made again once released:
they stand for the models that users have saved.
"""

import json
from pathlib import Path

import numpy as np

import clicklogit

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
n = 120
sites = ["623049e6", "a longer välue", "02", "4.1", "4.10", "2019-11-24", "true", "x", "y", "z"]
table = {
    "site": rng.choice(sites, n).tolist(),
    "mobile": rng.choice(["t", "f", "\\N"], n).tolist(),
    "visits": [str(int(x) - 5) for x in rng.lognormal(2, 3, n)],
    "bid": [f"{x:.2f}" for x in rng.lognormal(0, 1, n)],
    "hour": [f"1410{21 + x // 24}{x % 24:02}" for x in rng.integers(0, 200, n)],
    "title": [" ".join(rng.choice(["Red", "shoes", "é", "2"], 2)) for _ in range(n)],
}
options = {
    "roles": {"visits": "count", "title": "tokens"},
    "crosses": ["site:hour", "bid:mobile:title"],
}
rows = [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
scored = [*rows[:20], dict.fromkeys(table), dict.fromkeys(table, "9999999999")]
saved = {"rows": scored}
for name, n_classes, own in [
    ("exact", 2, {"C": 3}),
    ("hashed", 3, {"C": 3, "bits": 10, "l1_ratio": 0.2}),
    ("stream", 2, {"solver": "ftrl", "bits": 14}),
]:
    model = clicklogit.train(table | {"label": rng.integers(0, n_classes, n)}, **options, **own)
    model.save(HERE / f"{name}.clk")
    saved[name] = model.predict_proba(scored)[:, 1].tolist()
later = [row | {"label": k % 2} for k, row in enumerate(rows[:20])]
saved["resumed"] = clicklogit.train(later, resume=model).predict_proba(scored)[:, 1].tolist()
(HERE / "predictions.json").write_text(json.dumps(saved, indent=0) + "\n")
