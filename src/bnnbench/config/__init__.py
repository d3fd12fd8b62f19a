"""Settings: reading and checking them, and the frozen specs they resolve to."""
