"""Explores a grid of target settings, models and options.

rows = sweep("net.onnx", {"sram.kib": [128, 256, 512], "cores.count": [2, 4]}, output="out.csv")
"""

from .explore import sweep
from .subject import Subject

__all__ = ["Subject", "sweep"]
