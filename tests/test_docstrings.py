"""Each public name documents its parameters, and has an example that runs."""

import doctest
import inspect
import re
import shutil
from dataclasses import fields
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

import logitkit
from logitkit.options import FitKeywords, FitOptions, ReadKeywords, ReadOptions

PUBLIC = {name: getattr(logitkit, name) for name in logitkit.__all__}
METHODS = {
    f"{name}.{method}": function
    for name, owner in PUBLIC.items()
    if inspect.isclass(owner)
    for method in dir(owner)
    if inspect.isfunction(function := getattr(owner, method, None))
    and function.__module__.startswith("logitkit")
    and not method.startswith("_")
}


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_parameters_are_documented(name):
    subject = (PUBLIC | METHODS)[name]
    text = inspect.getdoc(subject)
    assert text
    if inspect.isclass(subject) and issubclass(subject, Exception | logitkit.Model):
        return  # Users receive these, and do not make them.
    section = re.search(r"(?ms)^Parameters\n-+\n(.*?)(?=^\w+\n---|\Z)", text)
    entries = re.findall(r"(?m)^\**(\w[\w, ]*?)(?: :.*)?$", section[1] if section else "")
    documented = {own for entry in entries for own in entry.split(", ")}
    assert documented == inspect.signature(subject).parameters.keys() - {"self"}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_name_has_an_example(name):
    assert re.search(r"Examples\n-+\n(.*\n)*>>> ", inspect.getdoc(PUBLIC[name]))


@pytest.mark.parametrize(
    "name", [name for name, own in (PUBLIC | METHODS).items() if ">>>" in (own.__doc__ or "")]
)
def test_examples(name, tmp_path, monkeypatch):
    from matplotlib import pyplot

    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc((PUBLIC | METHODS)[name])
    test = doctest.DocTestParser().get_doctest(text, {"logitkit": logitkit}, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed
    pyplot.close("all")


@pytest.mark.parametrize(
    ("keywords", "options"), [(ReadKeywords, ReadOptions), (FitKeywords, FitOptions)]
)
def test_type_checkers_see_every_option_and_choice(keywords, options):
    assert list(keywords.__annotations__) == [each.name for each in fields(options)]
    for each in fields(options):
        choices, hint = each.metadata["read"], keywords.__annotations__[each.name]
        if not callable(choices) and each.metadata["flag"] is not bool:
            literal = next(own for own in (hint, *get_args(hint)) if get_origin(own) is Literal)
            assert set(get_args(literal)) == set(choices)
