"""`driver.active` is where kernels run: the GPUs, or else the simulator."""

from __future__ import annotations

import os

from .._watched import Watched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..backends.nvidia.driver import CudaDriver


class DriverConfig(Watched):
    """Follows `KILN_DEVICE`. What `set_active` is given holds until that changes."""

    def __init__(self) -> None:
        self._defaults: dict[str, CudaDriver] = {}
        self._choice: tuple[str, CudaDriver] | None = None  # the setting and its driver

    @property
    def default(self) -> CudaDriver:
        from ..backends.nvidia.driver import choose_driver

        setting = os.environ.get("KILN_DEVICE", "")
        if setting not in self._defaults:
            self._defaults.setdefault(setting, choose_driver())
        return self._defaults[setting]

    @property
    def active(self) -> CudaDriver:
        choice = self._choice
        if choice is None or choice[0] != os.environ.get("KILN_DEVICE", ""):
            choice = self._choice = (os.environ.get("KILN_DEVICE", ""), self.default)
        return choice[1]

    def set_active(self, driver: CudaDriver) -> None:
        self._choice = (os.environ.get("KILN_DEVICE", ""), driver)

    def reset_active(self) -> None:
        self._choice = None


driver = DriverConfig()
