"""The examples in the docs run, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import logitkit
from logitkit.options import FitOptions

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
def test_examples(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            capsys.readouterr()
            exec(code, names)
        elif language == "text":
            assert capsys.readouterr().out == code
        elif language == "sh":
            for line in re.findall(r"(?:^|&& )(logitkit .*)", code, re.MULTILINE):
                subprocess.run([sys.executable, "-m", *shlex.split(line)], check=True)


@each_page
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_every_option_is_documented():
    text = (ROOT / "docs" / "tables.md").read_text("utf-8")
    assert [option.name for option in fields(FitOptions) if f"`{option.name}`" not in text] == []


def test_every_public_name_is_in_the_reference():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in logitkit.__all__ if f"`{name}`" not in text] == []
