"""Sphinx's settings."""

import sb3_treegen

project = "sb3_treegen"
release = sb3_treegen.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]
exclude_patterns = ["_build"]
html_theme = "sphinx_rtd_theme"
html_show_copyright = False
myst_heading_anchors = 2
autodoc_member_order = "bysource"
autodoc_typehints = "description"
