"""Compile options and devices."""
