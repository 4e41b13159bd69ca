"""Predictions and counterfactuals on scikit-learn's tables, with 5% of the cells emptied, by 5-fold cross-validation.

python benchmarks/tables.py. The defaults were chosen on other tables, and against another classifier.
"""

import logging
import tempfile

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gvae_cli import api


def fold(train: pd.DataFrame, test: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Each test row is set to the next class, and read by a kernel SVM that was trained apart."""
    with tempfile.TemporaryDirectory() as run:
        model = api.train(train, labels[train.index], types={"target": "categorical"}, out=run)
    truth, said = labels[test.index], model.predict(test)
    edited = model.edit(test, target=(wanted := (truth + 1) % labels.nunique()))
    linear, apart = (
        make_pipeline(SimpleImputer(), StandardScaler(), each).fit(train, labels[train.index])
        for each in (LogisticRegression(max_iter=1000), SVC())
    )
    scores = {
        "predict is right": said["target"] == truth,
        "it expects": said.filter(like="_prob_").max(axis=1),
        "logistic regression": linear.predict(test) == truth,
        "the SVM, on real rows": apart.predict(test) == truth,
        "edit success": apart.predict(edited) == wanted,
    }
    return pd.DataFrame(scores)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for load in (datasets.load_iris, datasets.load_digits):
        table, labels = load(return_X_y=True, as_frame=True)
        table = table.mask(np.random.default_rng(1).random(table.shape) < 0.05)
        folds = KFold(5, shuffle=True, random_state=1).split(table)
        scores = pd.concat([fold(table.iloc[train], table.iloc[test], labels) for train, test in folds]).mean()
        print(load.__name__, *(f"{name} {value:.1%}" for name, value in scores.items()), sep="; ")
