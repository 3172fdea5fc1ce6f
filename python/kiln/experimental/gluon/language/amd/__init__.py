"""What only AMD's chips have."""

from kiln.language._native import library_names

from ..._modules import add_front_end_modules
from .._layouts import DistributedLayout

__getattr__ = library_names(__name__)

add_front_end_modules(
    __name__, "_layouts", "cdna3", "cdna3.async_copy", "cdna4", "cdna4.async_copy", "rdna3",
    "rdna4", "gfx1250", "gfx1250.async_copy", "gfx1250.cluster", "gfx1250.mbarrier",
    "gfx1250.tdm",
)  # fmt: skip


class AMDMFMALayout(DistributedLayout):
    """`(version, instr_shape, transposed, warps_per_cta, element_bitwidth=None,
    tiles_per_warp=None, cga_layout=None)`

    The accumulator of the matrix cores of CDNA.
    """


class AMDWMMALayout(DistributedLayout):
    """`(version, transposed, warps_per_cta=None, instr_shape=None, tiles_per_warp=None,
    cga_layout=None, warp_bases=None, reg_bases=None, rank=2)`

    The accumulator of the matrix cores of RDNA, which Kiln does not compile for.
    """
