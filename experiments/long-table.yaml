# `auto` on half a million rows, for its time and memory.
run: [long-table]
datasets:
  long: {function: multisin, dimensions: 9, n_train: 500000, bound: 3, noise: 0.5}
studies:
  long-table: {datasets: long, methods: auto, seeds: 1}
