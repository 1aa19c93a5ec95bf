"""Training of the tables and networks that the codec ships."""
