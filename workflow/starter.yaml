# `bnnbench run` reads this file. `bnnbench plan` says what it will cost.

preset: quick # quick | thesis: the budget of whatever a study leaves unsaid
device: auto # auto | cpu | cuda
results_dir: results
run: [mine] # or built-in studies, such as sigma-extremes, misspecification and illustrations

datasets:
  small: {function: multisin, dimensions: 10, n_train: 2000, bound: 3, noise: 0.5}
  # A table of yours, relative to this folder: CSV, text, a spreadsheet or Parquet.
  # plant: {path: plant.csv, target: output, drop: [comment]}

# A method of yours is a class with fit(x, y) and predict(x). Name it here, then under `methods` below.
# methods:
#   ridge: {use: mine.py:Ridge, label: Ridge (ours)}

studies:
  mine: # every combination of these is a model
    datasets: [small]
    methods: [mfvi]
    architectures: [linear, 1x16, 3x64] # 3x64 is three hidden layers of 64 units
    sigmas: [0.5, inferred] # the likelihood's SD, in the target's units
    seeds: 3 # for a table, the seed also picks the split
    training: {epochs: 500, learning_rate: 0.005, batch_size: 512} # any list is a sweep

# For `bnnbench run --profile workflow/profiles/slurm`:
# slurm: {account: my-account, partition: gpu, cpu_partition: cpu}
