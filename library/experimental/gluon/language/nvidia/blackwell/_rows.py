"""The extremes of each row, for `load_min` and `load_max` of tensor memory."""

import kiln.language as tl
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl


@gluon.jit
def _least(x, y):
    return gl.minimum(x, y, tl.PropagateNan.ALL)


@gluon.jit
def _greatest(x, y):
    return gl.maximum(x, y, tl.PropagateNan.ALL)


@gluon.jit
def row_minima(x, of_magnitudes, propagate_nan):
    x = gl.abs(x) if of_magnitudes else x
    return gl.reduce(x, 1, _least) if propagate_nan else gl.min(x, 1)


@gluon.jit
def row_maxima(x, of_magnitudes, propagate_nan):
    x = gl.abs(x) if of_magnitudes else x
    return gl.reduce(x, 1, _greatest) if propagate_nan else gl.max(x, 1)
