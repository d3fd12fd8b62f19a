# Snakemake reads this profile by itself.
scheduler: greedy # the ILP scheduler doubles the overhead under a gpu resource
keep-going: true # one diverging run does not stop the others
rerun-triggers: [mtime] # digests in the paths stand in for the other triggers
# Every write is atomic and bnnbench's own locks die with their process, so after a crash there
# is nothing incomplete and nothing to unlock.
ignore-incomplete: true
nolock: true
