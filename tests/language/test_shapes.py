"""Reshaping, indexing, joining and gathering, on tiles of any size."""

import numpy as np
import pytest
from snippets import check, random, rejects


def test_broadcasting_raises_the_rank():
    x, y = random((4, 1, 8)), random((5, 1), seed=1)
    check("x + y, y.broadcast_to(2, 5, 3)", (x + y, np.broadcast_to(y, (2, 5, 3))), x=x, y=y)


@pytest.mark.parametrize(
    "before, after",
    [((4, 32), (2, 2, 8, 4)), ((96,), (3, 32)), ((2, 3, 16), (2, 48)), ((1, 1), ())],
)
def test_reshape(before, after):
    x = random(before)
    check(f"x.reshape({after})", x.reshape(after), x=x)


def test_permutations():
    x = random((3, 8, 20), np.int16)
    check("x.permute(2, 0, 1), x.T", (x.transpose(2, 0, 1), x.swapaxes(1, 2)), x=x)


def test_axes_of_one():
    x = random((4, 8))
    check(
        "tl.expand_dims(x, (0, -1)), x[:, None], tl.squeeze(x[None], 0), tl.unsqueeze(x, 1)",
        (x[None, :, :, None], x[:, None], x, x[:, None]),
        x=x,
    )


@pytest.mark.parametrize("shape", [(), (1,), (64,), (5, 24)])
def test_join_and_split(shape):
    x, y = random(shape), random(shape, seed=1)
    pairs = np.stack([x, y], -1)
    check("tl.join(x, y)", pairs, x=x, y=y)
    check("tl.split(pairs)", (x, y), pairs=pairs)


def test_interleave():
    x, y = random((4, 12)), random((4, 12), seed=1)
    check("tl.interleave(x, y)", np.stack([x, y], -1).reshape(4, 24), x=x, y=y)


@pytest.mark.parametrize(
    "a, b, dim",
    [((32,), (32,), 0), ((4, 64), (4, 24), 1), ((3, 8), (10, 8), 0), ((5, 8), (5, 70), -1)],
)
def test_cat(a, b, dim):
    x, y = random(a), random(b, seed=1)
    check(f"tl.cat(x, y, dim={dim})", np.concatenate([x, y], dim), x=x, y=y)


@pytest.mark.parametrize("shape", [(8, 128), (6, 100)])
@pytest.mark.parametrize(
    "index",
    ["3", "-1", ":, 2", ":, :64", ":, 64:96", "::2", ":, 1::2", "1:4, 7:60:3", "::-1", "2, 5"],
)
def test_subscripts(shape, index):
    x = random(shape)
    check(f"x[{index}]", eval(f"x[{index}]"), x=x)


def test_an_index_known_only_at_run_time():
    x = random((6, 40))
    check("x[i], x[:, -i]", (x[4], x[:, -4]), x=x, i=np.int32(4))


@pytest.mark.parametrize(
    "source, taken, axis", [((128,), (16,), 0), ((6, 20), (6, 50), 1), ((64, 8), (4, 8), 0)]
)
def test_gather(source, taken, axis):
    x, at = random(source, np.float16), random(taken, np.uint8).astype(np.int64) % source[axis]
    check(f"tl.gather(x, at, {axis})", np.take_along_axis(x, at, axis), x=x, at=at)


@pytest.mark.parametrize("shape, dim", [((256,), None), ((8, 32), 0), ((5, 12), -1)])
def test_flip(shape, dim):
    x = random(shape)
    check(f"tl.flip(x, {dim})", np.flip(x, dim), x=x)


@pytest.mark.parametrize(
    "code, cause",
    [
        ("x.reshape(8, 8)", "number of elements"),
        ("x.permute(0, 0)", "permutation"),
        ("x[4]", "out of range"),
        ("x[:, 3:3]", "empty"),
        ("x[0, 0, 0]", "no dimension left"),
        ("tl.split(x)", "last dimension of 2"),
        ("tl.expand_dims(x, 3)", "invalid axis 3"),
        ("tl.zeros((2048, 1024), tl.int8)", "maximum tensor size"),
        ("tl.arange(0, tl.program_id(0))", "constexpr"),
    ],
)
def test_wrong_shapes_are_named(code, cause):
    rejects(code, cause, x=random((4, 12)))
