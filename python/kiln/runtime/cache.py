"""Small files in the cache folder. Cubins are kept by the C library, beside them."""

from __future__ import annotations

import os

from .. import _kiln, knobs


def triton_key() -> str:
    """Identifies this build of the compiler."""
    status = os.stat(_kiln.__file__)
    return f"kiln-{_kiln.version}-{status.st_size}-{status.st_mtime_ns}"


class CacheManager:
    """The files under one key. `TRITON_CACHE_MANAGER` names a subclass to use."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key

    def get_file(self, filename: str) -> str | None:
        """Returns the file's path, if it exists."""
        raise NotImplementedError

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        """Stores the file and returns its path."""
        raise NotImplementedError


class FileCacheManager(CacheManager):
    """A file appears whole or not at all, whoever else writes it and whenever they are killed."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        self.cache_dir = os.path.join(knobs.cache.dir, key)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.isfile(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        path = self._make_path(filename)
        os.makedirs(self.cache_dir, exist_ok=True)
        draft = f"{path}.{os.urandom(8).hex()}.tmp"
        try:
            with open(draft, "xb") as file:
                file.write(data if isinstance(data, bytes) else str(data).encode())
            os.replace(draft, path)
        finally:
            if os.path.exists(draft):
                os.remove(draft)
        return path


def get_cache_manager(key: str) -> CacheManager:
    return (knobs.cache.manager_class or FileCacheManager)(key)
