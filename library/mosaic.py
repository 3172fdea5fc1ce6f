"""Conveniences over Gluon: strided views, barriers that keep their own phases, partitions of an
index space, and the threads behind a tensor.

Methods that are not jit functions run as plain Python while the kernel is compiled, so they may
change `self`. Extents and indices may be compile-time or run-time integers unless said otherwise.
"""

from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl
from kiln.experimental.gluon.language.nvidia import hopper
from kiln.experimental.gluon.language.nvidia.hopper import mbarrier
from kiln.language import target_info
from kiln.language.extra import cuda

# Views.


def _product(extents):
    total = 1
    for extent in extents:
        total = total * extent
    return total


def _are_known(*integers):
    return all(isinstance(integer, int) for integer in integers)


def _replaced(items, dim, count, replacements):
    return tuple(items[:dim]) + tuple(replacements) + tuple(items[dim + count :])


@gluon.aggregate
class DynamicSlice:
    """`length` indices from `start` on. The length is known at compile time."""

    start: gl.tensor
    length: gl.constexpr


def ds(start, length):
    """A slice whose start is known only at run time."""
    return DynamicSlice(start, length)


def _slice_bounds(index, extent):
    if isinstance(index, DynamicSlice):
        start, length, step = index.start, index.length, 1
    else:
        start = 0 if index.start is None else index.start
        stop = extent if index.stop is None else index.stop
        step = 1 if index.step is None else index.step
        gl.static_assert(
            _are_known(step) and step > 0, "a slice's step must be a positive constant"
        )
        length = (stop - start + step - 1) // step
    if _are_known(start, length, extent):
        is_inside = 0 <= start and 0 < length and start + (length - 1) * step < extent
        gl.static_assert(is_inside, f"the slice does not lie within the extent {extent}")
    return start, length, step


@gluon.aggregate
class View:
    """Elements at `offset + sum(index * stride)` from a pointer, or in a buffer of rank 1."""

    base: gl.base_value
    offset: gl.tensor
    shape: gl.tuple
    strides: gl.tuple

    def __getitem__(self, indices):
        """An integer drops its dimension; a slice, or a `ds`, narrows it."""
        indices = indices if isinstance(indices, tuple) else (indices,)
        gl.static_assert(len(indices) <= len(self.shape), "more indices than dimensions")
        offset, shape, strides = self.offset, (), ()
        for index, extent, stride in zip(indices, self.shape, self.strides):
            if isinstance(index, (slice, DynamicSlice)):
                index, length, step = _slice_bounds(index, extent)
                shape, strides = shape + (length,), strides + (stride * step,)
            elif _are_known(index, extent):
                gl.static_assert(
                    0 <= index < extent, f"index {index} is outside the extent {extent}"
                )
            offset = offset + index * stride
        rest = len(indices)
        return View(self.base, offset, shape + self.shape[rest:], strides + self.strides[rest:])

    def _with_dims(self, dim, count, shape, strides):
        is_inside = 0 <= dim and dim + count <= len(self.shape)
        gl.static_assert(is_inside, f"a view of rank {len(self.shape)} has no such dimension")
        return View(
            self.base,
            self.offset,
            _replaced(self.shape, dim, count, shape),
            _replaced(self.strides, dim, count, strides),
        )

    def fold(self, dim, count):
        """Merges `count` dimensions from `dim` on, which must be known to be contiguous."""
        dims = list(zip(self.shape[dim : dim + count], self.strides[dim : dim + count]))
        dims = [
            (extent, stride) for extent, stride in dims if not _are_known(extent) or extent != 1
        ]
        for (_, outer), (extent, inner) in zip(dims, dims[1:]):
            gl.static_assert(
                _are_known(outer, extent, inner) and outer == extent * inner,
                f"cannot fold {count} dimensions from {dim}: not known to be contiguous",
            )
        extent = _product(self.shape[dim : dim + count])
        return self._with_dims(dim, count, (extent,), (dims[-1][1] if dims else 1,))

    def unfold(self, dim, factors):
        """Splits a dimension, the slowest factor first. One factor may be None: what is left."""
        extent, given = self.shape[dim], [factor for factor in factors if factor is not None]
        gl.static_assert(len(factors) - len(given) <= 1, "only one factor may be None")
        shape = [extent // _product(given) if factor is None else factor for factor in factors]
        if _are_known(extent, *shape):
            gl.static_assert(_product(shape) == extent, f"cannot unfold {extent} into {factors}")
        strides = [self.strides[dim] * _product(shape[d + 1 :]) for d in range(len(shape))]
        return self._with_dims(dim, 1, shape, strides)

    def unsqueeze(self, dim):
        """Inserts a dimension of extent 1."""
        return self._with_dims(dim, 0, (1,), (0,))

    def transpose(self, order):
        """Dimension d of the result is dimension `order[d]` of this view."""
        rank = len(self.shape)
        gl.static_assert(sorted(order) == list(range(rank)), "the order must be a permutation")
        shape, strides = [self.shape[d] for d in order], [self.strides[d] for d in order]
        return self._with_dims(0, rank, shape, strides)

    def offsets(self, layout):
        """The offset of each element from the base. The shape must be known at compile time."""
        rank, offsets = len(self.shape), self.offset
        for d in range(rank):
            along = gl.arange(0, self.shape[d]) * self.strides[d]
            offsets = offsets + along.reshape([self.shape[d] if i == d else 1 for i in range(rank)])
        return gl.set_auto_layout(offsets, layout)

    def load(self, layout):
        offsets = self.offsets(layout)
        if isinstance(self.base, gl.tensor):
            return gl.load(self.base + offsets)
        gathered = self.base.gather(offsets.reshape(_product(self.shape)), 0)
        return gl.convert_layout(gathered.reshape(self.shape), layout)

    def store(self, value):
        offsets, count = self.offsets(value.type.layout), _product(self.shape)
        if isinstance(self.base, gl.tensor):
            gl.store(self.base + offsets, value)
        else:
            self.base.scatter(value.reshape(count), offsets.reshape(count), 0)


def view(base, shape, strides=None):
    """A view from a pointer or a shared buffer of rank 1. Strides count elements: row-major."""
    if strides is None:
        strides = [_product(shape[d + 1 :]) for d in range(len(shape))]
    gl.static_assert(len(strides) == len(shape), "a view needs one stride for each dimension")
    return View(base, 0, tuple(shape), tuple(strides))


# Barriers.


@gluon.aggregate
class BarrierArray:
    """Up to 32 mbarriers. Each copy of the array remembers which phases it has waited for."""

    memory: gl.shared_memory_descriptor
    phases: gl.tensor  # bit i: the parity that barrier i is waited for with next
    paired: gl.tuple  # the mbarriers, if any, at which both blocks of a pair arrive as well

    def __getitem__(self, index):
        """The mbarrier itself, as a copy takes it."""
        return self.memory.index(index)

    def wait(self, index):
        """Waits for the next phase of a barrier."""
        self.wait_parity(index, self.phases >> index & 1)
        self.phases = self.phases ^ 1 << index

    def wait_parity(self, index, parity):
        for memory in (self.memory, *self.paired):
            mbarrier.wait(memory.index(index), parity)

    def arrive(self, index, pred=True, each_warp=False):
        for memory in (self.memory, *self.paired):
            mbarrier.arrive(memory.index(index), pred=pred, each_warp=each_warp)

    def expect(self, index, nbytes, pred=True):
        """Arrives, and has the phase wait for this many bytes of TMA loads."""
        gl.static_assert(not self.paired, "a barrier for two CTAs cannot count bytes")
        mbarrier.expect(self[index], nbytes, pred)

    def invalidate(self):
        for memory in (self.memory, *self.paired):
            for index in range(memory.shape[0]):
                mbarrier.invalidate(memory.index(index))


def _mbarriers(count, arrivals, two_ctas):
    memory = mbarrier.allocate_mbarrier(count, two_ctas)
    for index in range(count):
        mbarrier.init(memory.index(index), arrivals)
    return memory


def barrier_array(count, arrivals=1, released=False, two_ctas=False):
    """With `released`, the first wait for each barrier passes at once: the slots start out free.

    With `two_ctas`, the first block of a pair waits for the second's arrivals too, as it must
    before it multicasts into both.
    """
    gl.static_assert(1 <= count <= 32, "an array holds from 1 to 32 barriers")
    memory = _mbarriers(count, arrivals, False)
    paired = (_mbarriers(count, arrivals, True),) if two_ctas else ()
    return BarrierArray(memory, gl.full([], 0xFFFFFFFF if released else 0, gl.uint32), paired)


def commit_shared():
    """Makes what the role has written to shared memory visible to all its warps and copies."""
    if target_info.cuda_capability_geq(9):
        hopper.fence_async_shared()
    gl.barrier()


# Partitions.


def _divided(whole, part):
    if _are_known(whole, part):
        gl.static_assert(part > 0 and whole % part == 0, f"{part} does not divide {whole}")
    return whole // part


@gluon.aggregate
class Partition:
    """A box at `origin`, cut into equal chunks. Each axis of a chunk's index runs along one of the
    box's dimensions, which `dims` names; None stands for an axis that moves along none."""

    origin: gl.tuple
    dims: gl.tuple
    num_chunks: gl.tuple  # for each axis
    chunk_shape: gl.tuple  # for each dimension

    def base(self, *index):
        """Where a chunk starts."""
        gl.static_assert(len(index) == len(self.dims), "a chunk needs one index for each axis")
        corner = self.origin
        for position, dim in zip(index, self.dims):
            if dim is not None:
                corner = _replaced(corner, dim, 1, [corner[dim] + position * self.chunk_shape[dim]])
        return corner

    def chunk(self, *index):
        """A chunk, as slices that a view takes."""
        return tuple(ds(start, size) for start, size in zip(self.base(*index), self.chunk_shape))

    def refine(self, *index, dims=None, num_chunks=None, chunk_size=None):
        """A partition of one chunk."""
        return partition(self.chunk_shape, dims, num_chunks, chunk_size, self.base(*index))


def partition(shape, dims=None, num_chunks=None, chunk_size=None, origin=None):
    """Cuts a box by `num_chunks` or by `chunk_size`, either given for each axis."""
    gl.static_assert(
        (num_chunks is None) != (chunk_size is None),
        "give exactly one of num_chunks and chunk_size",
    )
    dims = tuple(range(len(shape)) if dims is None else dims)
    given = num_chunks if chunk_size is None else chunk_size
    gl.static_assert(len(given) == len(dims), "a partition needs one number for each axis")
    cut = [dim for dim in dims if dim is not None]
    gl.static_assert(all(cut.count(dim) == 1 for dim in cut), "a dimension can be cut only once")
    counts, chunk_shape = (), tuple(shape)
    for dim, number in zip(dims, given):
        if dim is None:
            gl.static_assert(chunk_size is None, "an axis without a dimension needs num_chunks")
            counts = counts + (number,)
        else:
            other = _divided(shape[dim], number)
            count, size = (number, other) if chunk_size is None else (other, number)
            counts, chunk_shape = counts + (count,), _replaced(chunk_shape, dim, 1, [size])
    return Partition(
        tuple([0] * len(shape) if origin is None else origin), dims, counts, chunk_shape
    )


@gluon.aggregate
class Partition1D:
    """A range from `origin`, cut into equal chunks."""

    origin: gl.tensor
    num_chunks: gl.tensor
    chunk_size: gl.tensor

    def base(self, index):
        return self.origin + index * self.chunk_size

    def chunk(self, index):
        return ds(self.base(index), self.chunk_size)

    def refine(self, index, num_chunks=None, chunk_size=None):
        return partition_1d(self.chunk_size, num_chunks, chunk_size, self.base(index))


def partition_1d(elements, num_chunks=None, chunk_size=None, origin=0):
    """Cuts a range by `num_chunks` or by `chunk_size`."""
    counts, sizes = [None if given is None else (given,) for given in (num_chunks, chunk_size)]
    cut = partition((elements,), None, counts, sizes)
    return Partition1D(origin, cut.num_chunks[0], cut.chunk_shape[0])


def tile_shape(shape, tiling):
    """The shape once its last dimensions are cut into tiles: (8, 64) by (16,) is (8, 4, 16)."""
    whole = len(shape) - len(tiling)
    gl.static_assert(whole >= 0, "the tiling has more dimensions than the shape")
    counts = [_divided(extent, size) for extent, size in zip(shape[whole:], tiling)]
    return tuple(shape[:whole]) + tuple(counts) + tuple(tiling)


# Threads. A scalar is the same in all of them, so what differs is a tensor of one element each.


def thread_layout():
    """The layout that gives each thread of the role one element."""
    return gl.BlockedLayout([1], [cuda.num_threads() // gl.num_warps()], [gl.num_warps()], [0])


def thread_index():
    return gl.arange(0, cuda.num_threads(), thread_layout())


def warp_index():
    """It passes through a shuffle, from which the assembler knows it to be uniform in the warp."""
    return gl.inline_asm_elementwise(
        "shfl.sync.idx.b32 $0, $1, 0, 31, -1;", "=r,r", [thread_index() // 32], gl.int32, False, 1
    )


def warpgroup_index():
    return warp_index() // 4


@gluon.jit
def single_thread(function, *arguments):
    """Has one thread alone call `function`, which takes scalars and returns nothing."""
    gl.map_elementwise(lambda thread: _call_if(thread == 0, function, arguments), thread_index())


@gluon.jit
def _call_if(condition, function, arguments):
    if condition:
        function(*arguments)
    return condition


def reduce_lanes(x, combine, lanes):
    """Combines each aligned group of `lanes` elements as a tree, and gives all of them the result.

    In `thread_layout()` such a group is that many neighbouring lanes.
    """
    groups = x.reshape(_divided(x.shape[0], lanes), lanes)
    totals, _ = gl.broadcast(gl.reduce(groups, 1, combine, keep_dims=True), groups)
    return gl.convert_layout(totals.reshape(x.shape), x.type.layout)


@gluon.jit
def fori(count, body, carried):
    """Returns `carried` after `carried = body(i, carried)` for each i below `count`."""
    for i in range(count):
        carried = body(i, carried)
    return carried


def clock():
    """The multiprocessor's cycle counter, 32 bits wide."""
    return gl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], gl.uint32, False, 1)


def global_timer():
    """Nanoseconds, 64 bits wide, on a clock that the whole GPU shares."""
    return cuda.globaltimer()


def print_once(prefix, *scalars):
    """Prints from one thread of each program."""
    single_thread(gl.device_print, prefix, *scalars)


def print_per_thread(prefix, *values):
    """Prints from every thread: a scalar as it is, and of a tensor the thread's own elements."""
    gl.device_print(
        prefix,
        *[
            gl.broadcast(gl.to_tensor(x), thread_index())[0] if not gl.to_tensor(x).shape else x
            for x in values
        ],
    )
