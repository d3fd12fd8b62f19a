"""From settings to jobs: what to run, where it goes and what it needs."""
