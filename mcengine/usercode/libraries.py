"""The installed libraries that users' code imports, whose versions can change its results."""

from functools import lru_cache
from importlib import metadata

from mcengine.usercode.files import Code
from mcengine.usercode.helpers import imported_packages


@lru_cache(maxsize=256)
def library_versions(codes: frozenset[Code]) -> dict[str, str]:
    """By the name of the distribution. It runs none of the code."""
    texts = (text for code in codes for text in code.sources.values() or [f"import {code.module}"])
    if not (packages := imported_packages(texts)):
        return {}
    owners = metadata.packages_distributions()
    names = sorted({name for package in packages for name in owners.get(package, ())})
    return {name: metadata.version(name) for name in names}
