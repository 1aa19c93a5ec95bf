"""Lossless coding: each sample is predicted from its neighbours and from two earlier frames."""
