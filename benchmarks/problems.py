"""What is asked of each contender, and the objective by which its answer is judged."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass
class Arrays:
    """One penalised fit of a matrix. The answer is (coefficients, intercepts)."""

    X: Any
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0

    @property
    def is_binary(self):
        return self.y.max() == 1

    def objective(self, answer):
        coef, intercept = answer
        scores = self.X @ np.atleast_2d(np.asarray(coef, float)).T + np.ravel(intercept)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        own = scores[np.arange(len(self.y)), self.y]
        loss = (np.logaddexp.reduce(scores, axis=1) - own).sum()
        sizes, squares = np.abs(coef).sum(), np.square(coef).sum()
        return loss + (self.l1_ratio * sizes + (1 - self.l1_ratio) * squares / 2) / self.C

    def miniature(self):
        """A few rows of each class, on which a contender can load and compile."""
        classes = np.unique(self.y)
        rows = np.concatenate([np.flatnonzero(self.y == c)[: 200 // len(classes)] for c in classes])
        return replace(self, X=self.X[rows][:, : 400 // len(classes)], y=self.y[rows])


@dataclass
class Path(Arrays):
    """A fit at each of `Cs`. Every one must reach the gap."""

    Cs: Any = None

    def objective(self, answer):
        fits = zip(self.Cs, zip(*answer, strict=True), strict=True)
        return np.array([Arrays(self.X, self.y, C, self.l1_ratio).objective(f) for C, f in fits])


class CrossValidation(Arrays):
    """Ten values of C on five folds, then a refit. Each fold's fit at each C must reach the gap.

    The answer is (folds, Cs, coefficients and intercept).
    """

    Cs = np.logspace(-4, 4, 10)

    @property
    def folds(self):
        from sklearn.model_selection import StratifiedKFold

        return StratifiedKFold(5)

    def objective(self, answer):
        values = []
        for (rows, _), fits in zip(self.folds.split(self.X, self.y), answer, strict=True):
            fold = Path(self.X[rows], self.y[rows], Cs=self.Cs)
            values.append(fold.objective((fits[:, :-1], fits[:, -1])))
        return np.array(values)


class Spread(Arrays):
    """A fit of rows that already lie on two workers. Starting and loading them is not timed."""


class Epochs(Arrays):
    """Five shuffled passes of per-row descent at one fixed rate. Only the time is compared."""

    count, rate = 5, 0.01

    def objective(self, answer):
        return 1.0 if super().objective(answer) < len(self.y) * np.log(2) else np.inf


@dataclass
class Table:
    """An unpenalised fit of `y` in a pandas frame, with standard errors.

    The answer is a function that gives the loss, so that scoring is not timed.
    """

    frame: Any
    # Where peers are too slow for a full search of their tolerances, it starts here.
    loosest_tolerance: float | None = field(default=None, kw_only=True)

    @property
    def categories(self):
        return list(self.frame.select_dtypes("category"))

    def objective(self, answer):
        return answer()

    def loss(self, probabilities):
        return -np.log(np.where(self.frame["y"] == 1, probabilities, 1 - probabilities)).sum()

    def miniature(self):
        return replace(self, frame=self.frame.select_dtypes("number")[:2000])


class Firth(Table):
    """Firth's estimates, with standard errors, judged by their summed sizes."""

    with_profile = False

    def miniature(self):
        return replace(self, frame=self.frame[:2000].iloc[:, -4:])


class FirthProfile(Firth):
    """The same with profile intervals, judged by their summed widths."""

    with_profile = True


class Selection(Table):
    """Backward selection by AIC. The answer gives the final AIC."""

    miniature = Firth.miniature


class Command(Table):
    """The same from a CSV file to printed results, timed as a whole process."""

    def miniature(self):
        return self


class Reading(Command):
    """Only the reading of that file, judged by its number of rows."""


@dataclass
class Scoring(Command):
    """Probabilities for `rows`, whose labels are text, from a model fitted to the frame."""

    rows: Any = None


class Evaluation(Table):
    """Scores of a model already fitted to the frame, judged by the sum of AUC, KS and log loss."""


class Bootstrap(Command):
    """200 refits for Harrell's correction. They are random, so only the time is compared."""

    count = 200

    def objective(self, answer):
        return 1.0 if 0.5 < answer() < 1 else np.inf
