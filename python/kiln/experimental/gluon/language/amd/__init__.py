"""What only AMD's chips have."""

from kiln.language._native import library_names

from .._layouts import DistributedLayout

__getattr__ = library_names(__name__)


class AMDMFMALayout(DistributedLayout):
    """`(version, instr_shape, transposed, warps_per_cta, element_bitwidth=None,
    tiles_per_warp=None, cga_layout=None)`

    The accumulator of the matrix cores of CDNA.
    """


class AMDWMMALayout(DistributedLayout):
    """`(version, transposed, warps_per_cta, instr_shape=None, tiles_per_warp=None,
    cga_layout=None)`

    The accumulator of the matrix cores of RDNA, which Kiln does not compile for.
    """
