"""The installed libraries that users' code imports, whose versions can change its results."""

from functools import lru_cache
from importlib import metadata

from mcengine.usercode.files import Code


def library_versions(codes: frozenset[Code]) -> dict[str, str]:
    """By the name of the distribution. It runs none of the code."""
    return _versions(frozenset(name for code in codes for name in code.imports))


@lru_cache(maxsize=256)
def _versions(packages: frozenset[str]) -> dict[str, str]:
    owners = _owners() if packages else {}
    names = sorted({name for package in packages for name in owners.get(package, ())})
    return {name: metadata.version(name) for name in names}


# It reads the list of files of every installed library.
_owners = lru_cache(maxsize=1)(metadata.packages_distributions)
