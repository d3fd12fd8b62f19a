"""The files that the pipeline keeps, and how they are written safely."""
