"""`driver.active` is where kernels run: the GPUs, or else the simulator."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..backends.nvidia.driver import CudaDriver


class DriverConfig:
    # Both are made on first use. Each launch reads `active`, so it is a plain attribute.
    default: CudaDriver
    active: CudaDriver

    def __getattr__(self, name: str) -> CudaDriver:
        if name not in ("default", "active"):
            raise AttributeError(name)
        from ..backends.nvidia.driver import choose_driver

        vars(self)[name] = self.default if name == "active" else choose_driver()
        return vars(self)[name]

    def set_active(self, driver: CudaDriver) -> None:
        self.active = driver

    def reset_active(self) -> None:
        self.active = self.default


driver = DriverConfig()
