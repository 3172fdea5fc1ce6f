"""What the host makes for AMD's chips."""

from . import gfx1250

__all__ = ["gfx1250"]
