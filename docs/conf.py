"""Settings for the documentation site: python -m sphinx -W docs build/site."""

import fastgd

project = "fastgd"
release = fastgd.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]

myst_heading_anchors = 3  # the anchors that git hosts give to headings
smartquotes = False  # "auto" is a Python string

autodoc_typehints = "none"  # the docstrings give the types
default_role = "py:obj"  # in a docstring, `name` links to that object if there is one
numpydoc_show_class_members = False  # api.rst chooses the members

html_theme = "furo"
html_title = f"fastgd {release}"
html_show_copyright = False
