"""One thread for each task. Matrix products differ in their last bits between one and several."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=2)
def _thread_pools(_modules_loaded: int) -> ThreadpoolController:
    # Freeing one large array raises glibc's threshold for handing memory back to the system, which
    # spares the kernels' temporaries a page fault per 4 kB.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _thread_pools(len(sys.modules)).limit(limits=1)
    return limit
