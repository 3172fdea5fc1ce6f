"""Fused attention. python/kiln/attention launches these programs."""
