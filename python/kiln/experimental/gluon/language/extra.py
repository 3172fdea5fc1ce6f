"""Libraries beside the language."""

from kiln.language.extra import libdevice

__all__ = ["libdevice"]
