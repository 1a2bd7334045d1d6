#!/bin/sh
# From a raw click log to a scored holdout. The log is synthetic, in Criteo's layout.
#
#     sh examples/demo.sh [FOLDER]        (needs pip install ".[report]")
set -eu
mkdir -p "${1:-out/demo}"
cd "${1:-out/demo}"

step() {
    printf '\n$ %s\n' "$*"
    "$@"
}

step python -m clicklogit.datasets 200000 train.tsv
step python -m clicklogit.datasets 50000 holdout.tsv --seed 1
step clicklogit train train.tsv --format criteo --model model.clk
step clicklogit evaluate model.clk holdout.tsv --report report.html
step clicklogit predict model.clk holdout.tsv --output probabilities.csv
step head -n 4 probabilities.csv

printf '\nThe model, the probabilities and report.html are in %s\n' "$PWD"
