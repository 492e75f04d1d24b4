"""`cellweave.list_models`."""

from typing import Any

from cellweave.models.adapters.catalogue import Entry, catalogue
from cellweave.models.builtin.model import BUILTIN


def list_models() -> list[dict[str, Any]]:
    """List the models that `segment` can name.

    Each has a `name`, its library's `version` (None if that is not installed), what it `finds`, its
    `code_licence` and `weights_licence`, and how to `install` it.

    Examples
    --------
    >>> cellweave.list_models()[0]["name"]
    'builtin'
    """
    fields = ("version", "finds", "code_licence", "weights_licence", "install")
    ours = Entry("", "cellweave", "cells, nuclei", "MIT", "MIT")
    return [
        {"name": name, **{key: getattr(entry, key) for key in fields}}
        for name, entry in ({BUILTIN: ours} | catalogue()).items()
    ]
