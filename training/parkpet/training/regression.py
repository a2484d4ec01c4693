"""Logistic regression on regional uptake: the plain baseline for every classifier."""

from collections.abc import Sequence

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from parkpet.imaging.inputs import InputSpec
from parkpet.method.diagnosis import Diagnosis
from parkpet.training.dataset import Dataset


def regression(data: Dataset, spec: InputSpec, training: Sequence[int]) -> Pipeline:
    """From flattened regional uptake to the training scans' diagnoses."""
    known = data.uptake(spec, training).reshape(len(training), -1)
    return make_pipeline(
        SimpleImputer(keep_empty_features=True),
        StandardScaler(),
        LogisticRegression(class_weight="balanced", max_iter=1000),
    ).fit(known, np.array([data.rows[index].diagnosis.value for index in training]))


def regress(
    data: Dataset, spec: InputSpec, training: Sequence[int], scans: Sequence[int]
) -> dict[int, dict[Diagnosis, float]]:
    """The probability of each of the training scans' diagnoses, for each of `scans`."""
    if not scans:
        return {}
    model = regression(data, spec, training)
    classes = [Diagnosis(name) for name in model.classes_]
    rows = model.predict_proba(data.uptake(spec, scans).reshape(len(scans), -1)).tolist()
    return {i: dict(zip(classes, row, strict=True)) for i, row in zip(scans, rows, strict=True)}
