"""The segcodec command."""

import os

# Set before NumPy loads: OpenBLAS starts a spinning thread for each core, and the codec has no use for them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
