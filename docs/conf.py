"""Sphinx settings. Nothing here may need a network."""

import sklearn_linear_book

project = "sklearn_linear_book"
release = sklearn_linear_book.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.viewcode",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
highlight_language = "none"  # indented blocks are formulas
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3

templates_path = ["_templates"]
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "filename_pattern": ".",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}


def is_from_scikit_learn(app, what, name, member, skip, options):
    """Its docstrings link into its own manual."""
    module = getattr(member, "__module__", None) or ""
    return skip or module.startswith("sklearn.")


def setup(app):
    app.connect("autodoc-skip-member", is_from_scikit_learn)
