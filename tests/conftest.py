import gc
import os
from pathlib import Path

# The references run in Python. Left to itself, PyTensor would spend seconds compiling their loops with g++,
# and a tenth of its time noting where each variable was made.
os.environ["PYTENSOR_FLAGS"] = "cxx=,traceback__limit=0"
# The tests run side by side, and idle threads would spin.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
# Kernels compile sooner with less optimisation. That code is kept apart from what users get.
os.environ["NUMBA_OPT"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / ".pytest_cache" / "numba")
# Compiling makes millions of objects, and looking through them all so often takes a tenth of its time.
gc.set_threshold(100_000, 20, 100)
