import subprocess
import sys

import pytest


@pytest.fixture
def command(tmp_path):
    """Run logitkit as a user does, in an empty folder."""

    def run(*arguments, status=0, python_flags=(), stdin=None):
        line = [sys.executable, *python_flags, "-m", "logitkit", *map(str, arguments)]
        result = subprocess.run(
            line, cwd=tmp_path, capture_output=True, encoding="utf-8", input=stdin, check=False
        )
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
