"""Most tests pass NumPy arrays, so they are simulated even where there is a GPU.

A test that wants the GPU sets KILN_DEVICE=gpu for itself, which the next launch follows.
"""

import os

os.environ.setdefault("KILN_DEVICE", "sim")
