"""Tables, figures and findings, from stored results alone. Read it from the bottom up:

results/            each model's scores and runs, the statistics, and the score that ranks
text/               numbers, captions and verdicts as plain text
tables/, figures/   one builder each (`table.py`, `plot.py`), and what is built with it
page/               which of those a study gets, in which order, and the documents that hold them
"""
