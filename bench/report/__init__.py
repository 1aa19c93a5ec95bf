"""A benchmark's results as tables, data files, plots and a web page."""
