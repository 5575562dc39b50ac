"""The version lives in the source, because cluster nodes get the package without metadata."""

__version__ = "1.2.0"
