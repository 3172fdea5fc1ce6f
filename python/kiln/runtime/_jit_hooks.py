"""What `knobs.runtime.jit_cache_hook` and `jit_post_compile_hook` are told of a compilation."""

from __future__ import annotations

import sys
from types import SimpleNamespace

from ..language._types import dtype
from .callable import JITCallable
from .driver import driver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT_VERSION = 1
_SHOWN_OPTIONS = (
    "num_warps", "num_ctas", "num_stages", "enable_fp_fusion", "launch_cooperative_grid",
)  # fmt: skip


def announce(
    hook: Any, key: object, source: Any, options: Any, target: Any, device: int, warmup: bool
) -> bool:
    """Calls the hook if there is one. A true answer cancels the compilation."""
    if hook is None:
        return False
    function = source.fn
    shown = {name: getattr(options, name) for name in _SHOWN_OPTIONS}
    settings = ", ".join(f"{name}={value}" for name, value in shown.items())
    parameters = ", ".join(f"{name}: {kind}" for name, kind in source.signature.items())
    name = function.__qualname__
    return hook(
        key=key,
        repr=f"{name}[{settings}]({parameters})",
        fn=SimpleNamespace(module=function.__module__, name=name, jit_function=function),
        compile={
            "key": key,
            "signature": source.signature,
            "device": device,
            "constants": source.constants,
            "configs": [source.attrs],
            "extern_libs": options.extern_libs,
            "specialization_data": _save(key, source, options, target),
            "is_warmup": warmup,
            **shown,
        },
        is_manual_warmup=warmup,
        already_compiled=False,
    )


def _encode(value: Any) -> Any:
    if isinstance(value, dtype):
        return {"dtype": value.signature}
    if isinstance(value, (JITCallable, type)):
        return {"function": [value.__module__, value.__qualname__]}
    return {"bytes": value.hex()} if isinstance(value, bytes) else {"opaque": repr(value)}


def _decode(value: Any) -> Any:
    from ..language._types import type_from_signature

    match value:
        case list():
            return tuple(map(_decode, value))
        case {"dtype": signature}:
            return type_from_signature(signature)
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"function": [module, name]} if hasattr(sys.modules.get(module), name):
            return getattr(sys.modules[module], name)
        case dict():
            raise RuntimeError(f"cannot restore {value} from specialization data")
    return value


def _save(key: object, source: Any, options: Any, target: Any) -> str:
    import json

    data = {
        "version": FORMAT_VERSION,
        "name": source.fn._fn_name,
        "target": target.name,
        "key": key,
        "signature": list(source.signature.items()),
        "constants": list(source.constants.items()),
        "attrs": list(source.attrs.items()),
        "options": vars(options),
    }
    return json.dumps(data, default=_encode)


def restore(function: Any, text: str) -> tuple[object, Any, dict[str, Any]]:
    """Returns the key, source and options in specialization data."""
    import json

    data = json.loads(text)
    wanted = {
        "version": FORMAT_VERSION,
        "name": function._fn_name,
        "target": driver.active.get_current_target().name,
    }
    for field, value in wanted.items():
        if data.get(field) != value:
            raise RuntimeError(
                f"Specialization data is for {data.get(field)} but trying to preload for {value}"
            )
    parts = (dict(_decode(data[field])) for field in ("signature", "constants", "attrs"))
    source = function.ASTSource(function, *parts)
    try:
        key = _decode(data["key"])
    except RuntimeError:  # it holds objects; a launch then finds the cubin in the disk cache
        key = source.hash()
    return key, source, data["options"]
