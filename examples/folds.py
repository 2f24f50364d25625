"""Sleep apnea in 5 folds by night, with an own score: `folds.py TABLE.csv FOLDER`. Run it again to resume."""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import longrnn


def auc(targets: np.ndarray, probabilities: np.ndarray) -> float:
    return roc_auc_score(targets == 0, probabilities[:, 0])


nights = pd.read_csv(sys.argv[1])  # with the columns doc, rr and label
result = longrnn.cross_validate(
    nights, sys.argv[2], folds=5, group_column="doc", metrics={"auc": auc}, metric="auc", steps=1000
)
for name in ("auc", "accuracy"):
    print(f"{name}: {result.mean[name]:.4f} +- {result.std[name]:.4f}", [fold[name] for fold in result.scores])
