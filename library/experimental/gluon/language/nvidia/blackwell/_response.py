"""The answer to `clc.try_cancel`: 128 bits that only the chip's own queries can read."""

from kiln.experimental import gluon
from kiln.experimental.gluon import language as gl


@gluon.aggregate
class clc_result:
    low: gl.tensor
    high: gl.tensor

    def _query(self, text):
        text = "{ .reg .b128 r; .reg .pred p; mov.b128 r, {$1, $2}; " + text + " }"
        return gl.inline_asm_elementwise(text, "=r,l,l", [self.low, self.high], gl.int32, True, 1)

    def is_canceled(self):
        text = "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.b32 $0, 1, 0, p;"
        return self._query(text) != 0

    def program_id(self, dim):
        axis = ("x", "y", "z")[dim]
        text = f"clusterlaunchcontrol.query_cancel.get_first_ctaid::{axis}.b32.b128 $0, r;"
        return self._query(text) // (gl.num_ctas() if dim == 0 else 1)


def load_result(src):
    copies = [[0]] * (gl.num_ctas().bit_length() - 1)
    low, high = gl.split(src.load(gl.BlockedLayout([2], [32], [gl.num_warps()], [0], copies)))
    return clc_result(low, high)
