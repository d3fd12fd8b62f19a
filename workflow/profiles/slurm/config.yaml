# snakemake --profile workflow/profiles/slurm --config preset=thesis
#
# Set your account and partition under `slurm:` in your config, and `device: cpu` on a cluster
# without GPUs. Do not add `--resources gpu=1`, which would run one job at a time.
executor: slurm
jobs: 200
local-cores: 2 # for the small steps, which run on the login node
retries: 3 # each asks for more time and memory, and resumes from the checkpoint
latency-wait: 60
seconds-between-status-checks: 30 # each is one call of squeue
slurm-status-command: squeue # or the plugin warns about sacct, which is never asked
