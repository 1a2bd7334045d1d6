"""How the models in `kinds.json` were made, from synthetic rows, by the release that wrote
version 2. They must never be made again: they stand for the models that users have saved.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import clicklogit

HERE = Path(__file__).parent
rng = np.random.default_rng(2)
N_TRAINING, N_SCORED, N_LATER = 3000, 30, 40


def draw_rows(n):
    site, slot = rng.integers(0, 6, n), rng.integers(0, 4, n)
    price, seconds = rng.integers(1, 20, n), np.sort(rng.integers(0, 9 * 86400, n))
    tags = [sorted({f"tag{k}" for k in rng.integers(0, 8, rng.integers(0, 4))}) for _ in range(n)]
    score = 1.5 * ((site + slot) % 2) + np.sin(price) + ["tag1" in each for each in tags] - 2
    rate = 1 / (1 + np.exp(-score))
    shown = rng.integers(1, 9, n)
    columns = {
        "site": [f"site {k}" for k in site],
        "slot": slot,
        "user": 2**62 + rng.integers(0, 25, n),
        "price": price - 0.01,
        "version": rng.choice(["4.1", "4.10", "4.2", "NA"], n),
        "amount": [f"{x:,.1f}".translate({44: 46, 46: 44}) for x in rng.lognormal(6, 2, n)],
        "rate": [repr(int(k) / 2917) for k in rng.integers(1, 30, n)],
        "at": (np.datetime64("2024-03-01T00:00:00") + seconds).astype(str),
        "tags": tags,
        "title": [" ".join(rng.choice(["Red", "shoes", "café", "7"], 2)) for _ in range(n)],
        "click": 1 * (rng.random(n) < rate),
        "action": np.array(["buy", "cart", "like", "skip"])[(site + (rng.random(n) < rate)) % 4],
        "shown": shown,
        "clicks": rng.binomial(shown, rate),
        "worth": rng.integers(1, 4, n) / 2,
        "bias": rng.normal(0, 0.3, n).round(2),
    }
    lists = {name: getattr(cells, "tolist", lambda c=cells: c)() for name, cells in columns.items()}
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]


def draw_numbered(n):
    rows = [{int(k): round(rng.normal(), 2) for k in rng.choice(40, 5)} for _ in range(n)]
    labels = [int(sum(row.values()) + rng.logistic() > 0) for row in rows]
    cells = (" ".join(f"{k}:{value}" for k, value in row.items()) for row in rows)
    return "".join(f"{label} {line}\n" for label, line in zip(labels, cells, strict=True))


def only(rows, names):
    return [{name: row[name] for name in names.split()} for row in rows]


PLAIN = "site slot user price version amount rate at"
KINDS = {
    "searched": (f"{PLAIN} click", {"label": "click"}),
    "every_column": (f"{PLAIN} click", {"label": "click", "search": False}),
    "sparse": (f"{PLAIN} click", {"label": "click", "C": 0.1, "l1_ratio": 1, "min_count": 3}),
    "hashed_terms": (f"{PLAIN} click", {"label": "click", "bits": 12}),
    "lists": (
        "site tags title click",
        {"label": "click", "C": 1, "roles": {"title": "tokens"}, "crosses": "site:tags"},
    ),
    "many_classes": (f"{PLAIN} action", {"label": "action"}),
    "report": (
        "site slot price clicks shown worth bias",
        {"label": "clicks", "impressions": "shown", "weight": "worth", "offset": "bias"},
    ),
    "sampled": (
        "site slot price at click",
        {"label": "click", "negative_sample_rate": 0.25, "class_weight": "balanced", "time": "at"},
    ),
    "sgd_stream": (
        f"{PLAIN} tags click",
        {"label": "click", "solver": "sgd", "bits": 10, "learning_rate": 0.05},
    ),
    "many_class_stream": (
        "site slot price action",
        {"label": "action", "solver": "ftrl", "bits": 8, "class_weight": {"buy": 2}},
    ),
}

rows, later = draw_rows(N_TRAINING), draw_rows(N_LATER)
scored = [*rows[:N_SCORED], dict.fromkeys(rows[0]) | {"bias": 0}]
scored.append(rows[0] | {"site": "new", "price": 4.5, "user": 5, "tags": ["new"], "rate": "0.5"})
saved = {"rows": scored, "later": later, "probabilities": {}, "resumed": {}}
searched = None
for name, (columns, options) in [*KINDS.items(), ("stream_of_terms", KINDS["searched"])]:
    if name == "stream_of_terms":
        options = options | {"terms_from": searched, "solver": "ftrl", "bits": 10}
    model = clicklogit.train(only(rows, columns), n_jobs=1, **options)
    searched = searched or model
    model.save(HERE / f"{name}.clk")
    saved["probabilities"][name] = model.predict_proba(scored).tolist()
    if model.stream:
        resumed = clicklogit.train(later, resume=model, n_jobs=1)
        saved["resumed"][name] = resumed.predict_proba(scored).tolist()

saved["libsvm"] = {"rows": draw_numbered(N_SCORED), "later": draw_numbered(N_LATER)}
with tempfile.TemporaryDirectory() as folder:
    texts = saved["libsvm"] | {"training": draw_numbered(500)}
    files = {name: Path(folder, f"{name}.svm") for name in texts}
    for name, path in files.items():
        path.write_text(texts[name])
    for name, options in {"libsvm": {"l1_ratio": 1}, "libsvm_stream": {"solver": "ftrl"}}.items():
        model = clicklogit.train(files["training"], n_jobs=1, **options)
        model.save(HERE / f"{name}.clk")
        saved["probabilities"][name] = clicklogit.predict(model, files["rows"]).tolist()
    resumed = clicklogit.train(files["later"], resume=model, n_jobs=1)
    saved["resumed"][name] = clicklogit.predict(resumed, files["rows"]).tolist()
(HERE / "kinds.json").write_text(json.dumps(saved) + "\n")
