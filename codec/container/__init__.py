"""The .sgc file: header, groups of frames, end marker."""
