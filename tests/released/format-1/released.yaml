# What built `results`, with bnnbench at commit 2f90c86. The test writes the folder `images`.
device: cpu
run: [every-method, classes]
datasets:
  small: {function: multisin, dimensions: 3, n_train: 40, n_test: 12, bound: 3, noise: 0.5}
  plant: {path: plant.csv, target: cost}
  pictures: {benchmark: fashion, source: images}
budget:
  seeds: 1
  training: {epochs: 20, batch_size: 16}
  evaluation: {draws: 20, curve_every: 10}
  sampling: {chains: 2, warmup: 20, samples: 10, max_tree_depth: 4}
studies:
  every-method:
    - datasets: small
      methods: [mfvi, anchored, regularized, unconstrained, deep-ensemble, dropout, gp, nuts, metropolis]
      architectures: 1x6
      sigmas: inferred
      members: 3
    - {datasets: small, architectures: 2x6, sigmas: 0.5, protocol: thesis, training: {engine: native}}
    - {datasets: small, methods: [mfvi, dropout], architectures: 2x6, sigmas: 0.5, activation: tanh, dropout_rate: 0.1}
    - datasets: plant
      methods: [anchored, gp]
      architectures: 1x6
      sigmas: {standardized: 0.25}
      anchoring: code
      max_rows: 20
      prior: {first: {weights: 4, per_input: true}, output: {biases: 0}}
  classes:
    - datasets: pictures
      methods: anchored
      architectures: 1x2
      members: [2, 3]
      prior: {first: {weights: 2, biases: 0.1, per_input: true}}
