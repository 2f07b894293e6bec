"""Sphinx settings. Neither building the site nor reading it needs a network."""

import re

from docutils import nodes
from latex2mathml.converter import convert

import logitkit

project = "logitkit"
release = logitkit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "literal"
smartquotes_action = "D"  # Dashes only: quotation marks in docstrings are Python's.
toc_object_entries_show_parents = "hide"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
strip_signature_backslash = True  # Keeps the last underscore of names like coef_.

html_theme = "furo"
html_title = f"logitkit {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False
html_math_renderer = "mathml"


def add_navigation(app, docname, source):
    """Make the sidebar from the index's headings and lists, so that it stays plain Markdown."""
    if docname != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"^- \[.*?\]\((.*?)\.(?:md|rst)\)", section, re.MULTILINE))
        if pages:
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def write_math(translator, node):
    """Write a formula as MathML, which browsers draw without fetching a script."""
    if isinstance(node, nodes.math_block):
        formula = convert(node.astext(), display="block")
        translator.body.append(f'<div class="math">{formula}</div>')
    else:
        translator.body.append(convert(node.astext()))
    raise nodes.SkipNode


def setup(app):
    app.connect("source-read", add_navigation)
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
