"""SEDA, the loop filter with scale-enhanced deformable attention, in integers."""
