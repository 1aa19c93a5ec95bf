"""The player behind `segcodec play`. docs/playing.md describes it."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
