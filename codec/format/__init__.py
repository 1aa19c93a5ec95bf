"""What the syntax and the reconstruction both need."""
