# The defaults. Put your changes in a file of your own and pass it with --configfile;
# docs/reference/configuration.md describes every key.

preset: quick # quick | thesis (the full protocol)
device: auto # auto | cpu | cuda
results_dir: results
data_dir: data # downloads are kept here
run: [sigma-extremes, misspecification, illustrations]

datasets: {} # yours, beside the built-in ones
studies: {} # likewise
methods: {} # yours, and those that `select` or `stack` others: see docs/how-to/extending.md
add_methods: [] # these join every study in `run`, on its datasets and seeds
baselines: train # train | shipped (take built-in methods' scores from bnnbench, where it has them)
architectures: {} # yours, as for methods
metrics: {} # likewise
tables: {} # for a paper, by rows, columns and metrics: see docs/how-to/paper-tables.md
budget: {} # seeds, training and evaluation for studies that do not state them
override: {} # the same keys, for every study whatever it states

ignore_code_changes: false # reuse runs whose settings match, after an upgrade
allow_missing: false # train nothing, and build the tables from the runs that have finished

threads: auto # of one training job on the CPU
jobs_per_gpu: 1
checkpoint_seconds: 120
max_job_minutes: 1440 # the most that a cluster job asks for; longer runs resume on a retry
slurm: {account: null, partition: null, cpu_partition: null} # null leaves the choice to the cluster
