"""Every group of the speed table by name, in the page's order."""

from . import cluster, ecoc, first_fit, frames, lasso, logit, regression, search, svm

_MODULES = logit, regression, svm, ecoc, cluster, first_fit, lasso, search, frames
GROUPS = {name: group for module in _MODULES for name, group in module.GROUPS.items()}


def select(request):
    """The group and title of each case that `group` or `group:text:text` asks for."""
    name, *texts = request.lower().split(":")
    if name not in GROUPS:
        raise ValueError(f"there is no group {name!r}; choose from {', '.join(GROUPS)}")
    titles = GROUPS[name].cases
    chosen = [title for title in titles if all(text in title.lower() for text in texts)]
    if not chosen:
        raise ValueError(f"{request!r} matches none of: {'; '.join(titles)}")
    return [(name, title) for title in chosen]
