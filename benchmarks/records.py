"""Results on disk, a JSON file a job, so that jobs run at different times make one report."""

import json
import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

import psutil

_PACKAGES = {"clicklogit", "numpy", "scipy", "scikit-learn", "pyarrow", "pandas"}
_PEERS = {"cyanure", "snapml", "liblinear-multicore", "vowpalwabbit", "lightgbm", "catboost"}


def save(out: Path, job: str, result: object) -> None:
    folder = out / "jobs"
    folder.mkdir(parents=True, exist_ok=True)
    record = {"job": job, "machine": _machine(), "result": result}
    (folder / f"{quote(job, safe='')}.json").write_text(json.dumps(record))


def load(out: Path) -> dict[str, dict]:
    records = [json.loads(path.read_text()) for path in sorted(out.glob("jobs/*.json"))]
    return {record["job"]: record for record in records}


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = {
        f"{package.name} {package.version}"
        for package in metadata.distributions()
        if package.name in _PACKAGES | _PEERS
    }
    commit = subprocess.getoutput("git describe --always --dirty 2>/dev/null") or "unknown"
    return (
        f"{models[0] if models else platform.processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()} {platform.machine()}; Python {platform.python_version()}, "
        f"{', '.join(sorted(versions))}; commit {commit}"
    )
