"""Ragged descriptors, and the microscaling formats."""

import kiln
import ml_dtypes
import numpy as np
import pytest
from kiln.tools.ragged_tma import create_ragged_descriptor, load_ragged, store_ragged
from snippets import aligned, random


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_ragged_descriptor_keeps_to_its_slice(target, monkeypatch):
    @kiln.jit
    def kernel(source, target):
        store_ragged(target, 2, 7, [0, 0], load_ragged(source, 10, 5, [1, 0]))

    monkeypatch.setenv("KILN_TARGET", target)
    x, out = aligned(random((32, 16))), aligned(np.ones((32, 16), np.float32))
    expected = out.copy()
    expected[2:6], expected[6:9] = x[11:15], 0
    kernel[(1,)](*(create_ragged_descriptor(array, [8, 16]) for array in (x, out)))
    np.testing.assert_array_equal(out, expected)


def test_microscaling_formats_agree_with_ml_dtypes():
    torch = pytest.importorskip("torch")
    from kiln.tools.mxfp import MXFP4Tensor, MXScaleTensor

    x = np.arange(-60, 60, dtype=np.float32).reshape(8, 15) / 8
    fp4, expected = MXFP4Tensor(torch.from_numpy(x)), x.astype(ml_dtypes.float4_e2m1fn)
    np.testing.assert_array_equal(fp4.data, expected.view(np.uint8))
    np.testing.assert_array_equal(fp4.to(torch.float32), expected.astype(np.float32))
    assert torch.equal(fp4.unpack_packed_tensor(fp4.to_packed_tensor(1), 1, x.shape), fp4.data)

    powers = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    scales = MXScaleTensor(torch.from_numpy(powers) * 1.5)
    np.testing.assert_array_equal(scales.to(torch.float32), powers)
