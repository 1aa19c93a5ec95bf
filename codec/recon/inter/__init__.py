"""From a block's motion syntax to its prediction."""
