"""Arrays on the device, for programs that use no framework."""

from __future__ import annotations

from .driver import driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class DeviceArray:
    """A dense copy of a NumPy array where kernels run: on the current GPU, or else on the host."""

    _address = 0

    def __init__(self, array: Any) -> None:
        import numpy

        host = numpy.array(array, order="C")
        self.shape, self.dtype = host.shape, host.dtype
        if driver.active.is_simulated:
            self._host, self.__array_interface__ = host, host.__array_interface__
            return
        self._device = driver.active.open(driver.active.get_current_device())
        self._address = self._device.allocate(max(host.nbytes, 1))
        self._device.copy(self._address, host.ctypes.data, host.nbytes)
        self.__cuda_array_interface__ = host.__array_interface__ | {"data": (self._address, False)}

    def numpy(self) -> Any:
        """Returns a copy of what it holds once the default stream's kernels have ended."""
        import numpy

        if not self._address:
            return self._host.copy()
        host = numpy.empty(self.shape, self.dtype)
        self._device.copy(host.ctypes.data, self._address, host.nbytes)
        return host

    def __del__(self) -> None:
        if self._address:
            self._device.release(self._address)


def to_device(array: Any) -> DeviceArray:
    """Copies a NumPy array to where kernels run. The result's `numpy()` copies it back."""
    return DeviceArray(array)
