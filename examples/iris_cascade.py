"""Fisher's iris by a cascade of per-row descents, beside the exact fit.

python examples/iris_cascade.py [picture.png]
"""

import sys

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import logitkit

iris = load_iris()
species = iris.target_names[iris.target]
X, X_test, y, y_test = train_test_split(iris.data, species, test_size=0.3, random_state=42)
scaler = MinMaxScaler().fit(X)
X, X_test = scaler.transform(X), scaler.transform(X_test)

per_row = logitkit.StochasticGradientDescent(
    learning_rate=0.1, max_steps=8000, tol=1e-5, start=1.0, shuffle=False, stop="step"
)
solvers = {"per-row descent": per_row, "gradient descent": "gd", "exact": "auto"}
# Setosa is separated from the others, so only a penalised objective has an optimum.
models = {
    name: logitkit.LogisticRegression(C=100, multiclass="cascade", solver=solver).fit(X, y)
    for name, solver in solvers.items()
}
for name, model in models.items():
    print(f"{name}: held-out accuracy {model.score(X_test, y_test):.3f}")
    print(f"  objective {model.loss_curve_[-1]:.4f}, at the optimum: {model.converged_}")
    print(np.column_stack([model.intercept_, model.coef_]).round(2))

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
logitkit.plot_loss(models, ax=left)
logitkit.plot_boundary(models["exact"], X, y, features=(2, 3), ax=right)
right.set(xlabel="Petal length, scaled", ylabel="Petal width, scaled")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "iris.png")
