"""Moved to the engine."""

from mcengine.engine.fitting.pooled import repaired_covariance

__all__ = ["repaired_covariance"]
