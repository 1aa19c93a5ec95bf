"""Metrics, anchors, data sets and reports."""
