"""The installed libraries that users' code imports, whose versions can change its results."""

from functools import lru_cache
from importlib import metadata

from mcengine.usercode.files import Code


@lru_cache(maxsize=256)
def library_versions(codes: frozenset[Code]) -> dict[str, str]:
    """By the name of the distribution. It runs none of the code."""
    names = {name for code in codes for each in code.imports for name in _owners().get(each, ())}
    return {name: metadata.version(name) for name in sorted(names)}


# It reads the list of files of every installed library.
_owners = lru_cache(maxsize=1)(metadata.packages_distributions)
