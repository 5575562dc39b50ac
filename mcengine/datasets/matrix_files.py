"""Reading a covariance matrix from a file."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mcengine.datasets.dialects import Dialect
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.usercode.matrices import MOST_ROWS, why_no_covariance

_TOO_LARGE = f"has more than {MOST_ROWS:,} rows, the limit for a matrix file"


def read_matrix(path: Path, dialect: Dialect) -> Array:
    if path.suffix.lower() in (".npy", ".npz"):
        stored = _saved_by_numpy(path)
    else:
        from mcengine.datasets.matrices import read_square

        stored = read_square(path, dialect)
    if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "iuf":
        raise BadValue("must hold one array of real numbers")
    if stored.ndim != 2 or stored.shape[0] != stored.shape[1] or not stored.size:
        raise BadValue(f"must hold a square matrix, not an array of shape {stored.shape}")
    if len(stored) > MOST_ROWS:
        raise BadValue(_TOO_LARGE)
    matrix = np.array(stored, float, order="C")
    if not np.isfinite(matrix).all():
        raise BadValue("holds NaN or infinite entries")
    if reason := why_no_covariance(matrix):
        raise BadValue(reason)
    if not 1e-55 < (largest := matrix.diagonal().max()) < 1e50:
        raise BadValue(f"has variances up to {largest:.3g}; rescale it and use sigma")
    symmetric: Array = (matrix + matrix.T) / 2 + 0.0
    return symmetric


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
