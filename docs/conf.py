"""Sphinx's settings for the manual. `make docs` builds it into out/site."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"

project = "clicklogit"
release = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]["version"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]

# The source folder is the whole project. So links to the changelog work as in the repository, and
# docs/search.md does not take the address of Sphinx's own search page.
root_doc = "docs/index"
include_patterns = ["docs/**", "CHANGELOG.md"]
exclude_patterns = [".*", "build", "out"]

# The pages are plain Markdown, and link to headings as GitHub names them.
myst_heading_anchors = 3
smartquotes = False  # or --flag would get a dash

default_role = "py:obj"  # `train` in a docstring is a link
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in words
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"clicklogit {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_show_copyright = False
html_copy_source = False
