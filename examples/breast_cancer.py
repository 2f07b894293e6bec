"""Diagnose breast tumours from 30 measurements of cell nuclei.

python examples/breast_cancer.py
"""

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import logitkit

cancer = load_breast_cancer()
table = pl.DataFrame(cancer.data, schema=cancer.feature_names.tolist()).with_columns(
    diagnosis=cancer.target_names[cancer.target]
)
training, test = train_test_split(table, stratify=table["diagnosis"], random_state=0)
is_malignant = test["diagnosis"].to_numpy() == "malignant"

settings = {
    "ridge by gradient descent": {"C": 1, "solver": "gd", "scaling": "minmax"},
    "ridge, exact": {"C": 1, "scaling": "minmax"},
    "lasso, cross-validated": {"C": "cv", "l1_ratio": 1, "one_standard_error": True},
}
for name, options in settings.items():
    model = logitkit.fit(training, target="diagnosis", positive="malignant", **options)
    flagged = model.predict(test) == "malignant"
    found = f"{np.sum(flagged & is_malignant)} of {is_malignant.sum()} cancers found"
    print(f"{name}: held-out accuracy {np.mean(flagged == is_malignant):.3f}, {found}")
print(f"\n{model}")
