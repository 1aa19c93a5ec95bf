"""From payloads to pictures."""
