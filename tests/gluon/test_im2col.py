"""TMA loads that unfold images, against a walk over a padded array."""

import itertools

import kiln
import numpy as np
import pytest
from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from kiln.experimental.gluon.nvidia.hopper import TensorDescriptor, TensorDescriptorIm2Col


@gluon.jit
def unfold(images, rows, start, offsets):
    buffer = gl.allocate_shared_memory(images.dtype, images.block_shape, images.layout)
    landed = mbarrier.allocate_mbarrier()
    mbarrier.init(landed, count=1)
    mbarrier.expect(landed, images.block_type.nbytes)
    tma.async_load_im2col(images, start, offsets, landed, buffer)
    mbarrier.wait(landed, 0)
    tma.async_store(rows, [0, 0], buffer)
    tma.store_wait(0)


@pytest.mark.parametrize(
    ("extents", "lower", "upper", "steps", "offsets", "pixels", "swizzle"),
    [
        ((5, 7), (-1, -2), (-1, 0), (1, 1), (2, 1), 64, 128),
        ((9, 6), (0, -1), (-2, -1), (2, 3), (0, 1), 16, 32),
        ((300,), (-3,), (1,), (1,), (2,), 512, 64),
        ((3, 4, 2), (-1, 0, 0), (0, -1, 0), (1, 1, 1), (0, 1, 0), 32, 0),
    ],
)
def test_rows_are_the_pixels_of_the_walk(extents, lower, upper, steps, offsets, pixels, swizzle):
    channels, margin = 64, 4
    x = np.random.default_rng(0).integers(1, 999, (3, *extents, channels)).astype(np.float16)
    y = np.zeros((pixels, channels), np.float16)
    layout = gl.NVMMASharedLayout(swizzle, 16, 2)
    images = TensorDescriptorIm2Col.from_tensor(
        x,
        y.shape,
        layout,
        element_strides=[1, *steps, 1],
        pixel_box_lower_corner=lower,
        pixel_box_upper_corner=upper,
    )
    rows = TensorDescriptor.from_tensor(y, y.shape, layout)
    kernel = unfold[(1,)](images, rows, (0, *lower, 0), offsets)
    assert kernel.asm["cubin"]

    padded = np.pad(x, [(0, 0), *[(margin, margin)] * len(extents), (0, 0)])
    walks = [
        range(margin + low + offset, margin + extent + high + offset, step)
        for extent, low, high, step, offset in zip(
            extents, lower, upper, steps, offsets, strict=True
        )
    ]
    expected = [padded[pixel] for pixel in itertools.product(range(len(x)), *walks)]
    np.testing.assert_array_equal(y, expected[:pixels])


def test_a_tiled_descriptor_is_refused():
    y = np.zeros((16, 64), np.float16)
    rows = TensorDescriptor.from_tensor(y, y.shape, gl.NVMMASharedLayout(128, 16, 2))
    with pytest.raises(kiln.CompilationError, match="im2col descriptor"):
        unfold[(1,)](rows, rows, (0, 0), ())
