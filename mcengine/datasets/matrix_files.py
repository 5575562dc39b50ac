"""Reading a covariance matrix from a file or from an object."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mcengine.datasets.dialects import Dialect
from mcengine.engine.arrays import Array, row_dot
from mcengine.errors import BadValue
from mcengine.usercode.matrices import MOST_ROWS, FactorCovariance, why_no_covariance

_TOO_LARGE = f"has more than {MOST_ROWS:,} rows, the limit for a matrix"


def read_matrix(path: Path, dialect: Dialect) -> Array:
    if path.suffix.lower() in (".npy", ".npz"):
        return _covariance(_saved_by_numpy(path))
    from mcengine.datasets.files import read_sheet
    from mcengine.datasets.matrices import square_in

    # Only names can be in quotes, and it is much quicker not to search the file for them.
    dialect = replace(dialect, quote='"') if dialect.quote == "auto" else dialect
    return _covariance(square_in(read_sheet(path, dialect), dialect.decimal))


def matrix_of(data: Any) -> Array:
    """Of an object in a dict grid. Few factors stay as they are, behind a column of variances."""
    if isinstance(data, FactorCovariance) and data.loadings.shape[1] + 1 < len(data.loadings):
        _check_scale(data.variances + row_dot(data.loadings, data.loadings))
        return np.ascontiguousarray(np.column_stack([data.variances, data.loadings]))
    if isinstance(data, np.ndarray | FactorCovariance):
        return _covariance(np.asarray(data))
    from mcengine.datasets.files import sheet_of
    from mcengine.datasets.matrices import square_in

    return _covariance(square_in(sheet_of(data), "."))


def _covariance(stored: object) -> Array:
    if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "iuf":
        raise BadValue("must hold one array of real numbers")
    if stored.ndim != 2 or stored.shape[0] != stored.shape[1] or not stored.size:
        raise BadValue(f"must hold a square matrix, not an array of shape {stored.shape}")
    if len(stored) > MOST_ROWS:
        raise BadValue(_TOO_LARGE)
    matrix = np.asarray(stored, float)
    if not np.isfinite(matrix).all():
        raise BadValue("holds NaN or infinite entries")
    if reason := why_no_covariance(matrix):
        raise BadValue(reason)
    _check_scale(matrix.diagonal())
    symmetric: Array = np.ascontiguousarray((matrix + matrix.T) / 2 + 0.0)
    return symmetric


def _check_scale(variances: Array) -> None:
    if not 1e-55 < (largest := variances.max()) < 1e50:
        raise BadValue(f"has variances up to {largest:.3g}; rescale it and use sigma")


def _saved_by_numpy(path: Path) -> object:
    try:
        if isinstance(stored := np.load(path, mmap_mode="r"), np.ndarray):
            return stored
        with stored:
            if len(stored.files) != 1:
                names = ", ".join(stored.files[:10])
                raise BadValue(f"holds {len(stored.files)} arrays ({names}); save just the matrix")
            if stored.zip.infolist()[0].file_size > 8 * (MOST_ROWS + 1) ** 2:
                raise BadValue(_TOO_LARGE)
            return stored[stored.files[0]]
    except OSError as error:
        raise BadValue(f"cannot be read: {error.strerror}: {path}") from None
    except (ValueError, EOFError, BadZipFile):
        raise BadValue("is not an array of numbers saved by numpy.save") from None
