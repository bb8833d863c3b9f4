"""Sphinx's settings for the API reference."""

from importlib.metadata import version as installed

project = "cs233fast"
release = installed(project)
extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "literal"
html_theme_options = {"page_width": "1200px", "sidebar_width": "280px"}
html_show_copyright = False
toc_object_entries_show_parents = "hide"

autodoc_typehints = "none"  # the docstrings give the types, in users' terms
autodoc_member_order = "bysource"
autodoc_default_options = {
    "exclude-members": ",".join(
        ["get_metadata_routing"]
        + [f"set_{method}_request" for method in ("fit", "partial_fit", "score", "transform")]
    )
}
napoleon_use_param = False  # these two keep names as written: with their underscores, in groups
napoleon_custom_sections = [("Attributes", "params_style")]
suppress_warnings = ["ref.ref", "ref.term"]  # inherited docstrings point into scikit-learn's site
