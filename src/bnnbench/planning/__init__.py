"""From settings to one frozen plan: runs, paths and resources."""
