import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["iris_cascade.py", "breast_cancer.py"])
def test_each_model_is_accurate_on_held_out_rows(name, tmp_path):
    script = Path(__file__).parents[1] / "examples" / name
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    accuracies = [float(value) for value in re.findall(r"accuracy (\d\.\d+)", result.stdout)]
    assert len(accuracies) == 3
    assert min(accuracies) > 0.93
