"""Starting the pipeline and watching it, for the commands and for Python alike."""
