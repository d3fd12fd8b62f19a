"""Every method on the UCI sets: beside the published record, in gaps, and against a long run."""
