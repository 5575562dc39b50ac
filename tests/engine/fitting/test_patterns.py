import ctypes

import numpy as np

from mcengine.engine.patterns import all_masks, pattern_keys


class SignallingNaNs(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint32 * 8192)]


def test_keys_do_not_depend_on_what_an_earlier_call_left_on_the_stack():
    litter, call = SignallingNaNs((0x7FA00000,) * 8192), ctypes.CDLL(None).getpid
    call.argtypes = [SignallingNaNs]
    for d in range(2, 9):
        masks = all_masks(d)[:-1]
        with np.errstate(invalid="raise"):
            call(litter)  # An argument is copied onto the stack, where it stays.
            assert pattern_keys(masks).tolist() == list(range(len(masks)))
