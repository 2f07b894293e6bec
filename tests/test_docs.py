"""The examples in the docs run and print what the docs show, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import logitkit
import logitkit.plots
from logitkit.options import FitOptions

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_commands(script):
    """Run the `logitkit` commands of a shell block, and return their standard output."""
    lines = re.findall(r"(?:^|&& )(logitkit .*)", script.replace("\\\n", ""), re.MULTILINE)
    commands = [[sys.executable, "-m", *shlex.split(line)] for line in lines]
    return "".join(subprocess.check_output(command, encoding="utf-8") for command in commands)


def is_shown(printed, shown):
    """Whether a text block shows this output. A line of `...` stands for lines left out."""
    lines = shown.splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)+" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, printed) is not None


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("a\nb\nc\n", True),
        ("a\n...\n", True),
        ("...\nb\n...\n", True),
        ("a\nb\n", False),
        ("b\n...\n", False),
        ("a\n.\nc\n", False),
        ("a\nb\nc\n...\n", False),
    ],
)
def test_output_is_cut_only_where_marked(shown, expected):
    assert is_shown("a\nb\nc\n", shown) is expected


@each_page
@pytest.mark.filterwarnings("ignore::logitkit.DataNotice")
def test_examples(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            capsys.readouterr()
            exec(code, names)
            printed = capsys.readouterr().out
        elif language == "sh":
            printed = run_commands(code)
        elif language == "text" and not is_shown(printed, code):
            assert printed == code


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


def test_every_public_name_is_in_the_api_pages():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs" / "api.rst").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted({*logitkit.__all__, *logitkit.plots.__all__})
