"""Explores a grid of target settings, models and options, and names the best design.

grid = {"sram.kib": [128, 256, 512], "cores.count": [2, 4]}
rows = sweep("net.onnx", grid, frame_rate=30, minimize="area_mm2", output="out.csv")
"""

from .explore import sweep
from .figures import Row
from .results import Results
from .subject import Subject

__all__ = ["Results", "Row", "Subject", "sweep"]
