"""Autotuning results on disk. A missing, damaged or unwritable file only costs another tuning."""

from __future__ import annotations

import json
from hashlib import sha256

from .cache import get_cache_manager, triton_key
from .driver import driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .autotuner import Config

FORMAT_VERSION = 1


class TuningResults:
    """The timings of a list of configurations, for one function, tuning key and device."""

    def __init__(self, function: Any, key: tuple[Any, ...], configs: list[Config]) -> None:
        device = driver.active.get_device_properties(driver.active.get_current_device())
        identity = (triton_key(), device, function.cache_key, key, list(map(str, configs)))
        self.files = get_cache_manager(sha256(repr(identity).encode()).hexdigest())
        self.name = f"{function.__name__[:100]}.autotune.json"
        self.configs = configs

    def load(self) -> dict[Config, Any] | None:
        try:
            with open(self.files.get_file(self.name) or "") as file:
                data = json.load(file)
            if data["version"] != FORMAT_VERSION:
                return None
            timings = [[float(time) for time in entry["milliseconds"]] for entry in data["timings"]]
            return dict(zip(self.configs, timings, strict=True)) if all(timings) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, timings: dict[Config, Any]) -> None:
        entries = [{"config": str(it), "milliseconds": timings[it]} for it in self.configs]
        text = json.dumps({"version": FORMAT_VERSION, "timings": entries}, default=float)
        try:
            self.files.put(text, self.name, binary=False)
        except OSError:
            pass
