import os
from pathlib import Path

# The references run in Python. Left to itself, PyTensor would spend seconds compiling their loops with g++.
os.environ["PYTENSOR_FLAGS"] = "cxx="
# Kernels compile sooner with less optimisation. That code is kept apart from what users get.
os.environ["NUMBA_OPT"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / ".pytest_cache" / "numba")
