"""Images and text with class labels, and the inputs on which a classifier should be unsure."""
