"""Pass a problem to another process, which may have another version of NumPy."""

import io
import pickle
from pathlib import Path

import numpy as np


class _Pickler(pickle.Pickler):
    """Arrays go in the .npy format, which unlike their pickles is stable across versions."""

    def persistent_id(self, value):
        if type(value) is not np.ndarray or value.dtype.hasobject:
            return None
        np.save(content := io.BytesIO(), value)
        return content.getvalue()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, content):
        return np.load(io.BytesIO(content))


def write(path, problem, optimum):
    with Path(path).open("wb") as file:
        _Pickler(file).dump((problem, np.asarray(optimum)))


def read(path):
    with Path(path).open("rb") as file:
        return _Unpickler(file).load()
