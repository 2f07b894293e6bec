"""The report as a browser shows it."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import logitkit
from tests import samples

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "<img src=x onerror=alert(1)>$x_$"
# A page that frames the report at a phone's width, and writes down what it finds there.
PROBE = """<iframe src="report.html" width="360" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    text: page.body.innerText, overflow: root.scrollWidth - root.clientWidth,
    widths: [...page.querySelectorAll('svg')].map(svg => svg.getBoundingClientRect().width),
    labels: [...page.querySelectorAll('svg text')].map(text => text.textContent).join(' '),
    foreign: page.querySelectorAll('img, script, link').length})"></iframe>"""


def shown(folder):
    (folder / "probe.html").write_text(PROBE)
    flags = "--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"
    command = [
        CHROMIUM,
        *flags,
        f"--user-data-dir={folder}/profile",
        (folder / "probe.html").as_uri(),
    ]
    page = subprocess.run(
        command, capture_output=True, encoding="utf-8", check=True, timeout=120
    ).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", page, re.DOTALL)[1]))


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
@pytest.mark.parametrize(
    ("formula", "options", "phrase"),
    [
        ("late ~ income + city", {"validate": "cv"}, "Validated, the first is"),
        ("grade ~ income + city", {"C": "cv", "l1_ratio": 1}, "Penalty path"),
        ("grade ~ income + city", {"multiclass": "ordinal"}, "in-sample"),
        ("late ~ city + C(shop)", {"C": 0.1, "rare": 0}, "C(shop)[T.499]"),
    ],
    ids=["binary", "multinomial", "ordinal", "500 terms"],
)
def test_what_a_reader_sees(tmp_path, formula, options, phrase):
    table = (
        samples.loans(n=2000).eval("grade = late + (age > 55)").assign(shop=np.arange(2000) % 500)
    )
    table["city"] = table["city"].replace({"Oslo": "北京", "Lyon": HOSTILE})
    model = logitkit.fit(table, formula, **options)
    logitkit.report(model, table, tmp_path / "report.html")
    page = shown(tmp_path)
    for text in "Findings", phrase, HOSTILE, f"{logitkit.evaluate(model, table)['auc']:.4f}":
        assert text in page["text"]
    assert "北京" in page["labels"]
    assert len(page["widths"]) >= 10
    assert min(page["widths"]) > 250
    assert (page["overflow"], page["foreign"]) == (0, 0)


def test_its_size_does_not_grow_with_the_rows(tmp_path):
    table = samples.loans(n=200_000)
    logitkit.report(logitkit.fit(table, target="late"), table, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_findings_pass_over_near_duplicates(tmp_path):
    table = samples.loans(n=2000).eval("tax = 0.17 * income").round(2)
    logitkit.report(logitkit.fit(table, target="late"), table, tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert re.findall(r"(\w+): all else equal", page) == ["city", "owner", "age"]
    assert page.count("are near duplicates") == 1
