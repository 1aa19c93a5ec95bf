"""Long jobs: resuming them, and sharing them among machines."""
