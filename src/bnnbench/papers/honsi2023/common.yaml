# The thesis's datasets, and the studies that are the same under every preset.

datasets:
  # The thesis leaves the noise level out of its models' names.
  sin10-s03: {function: sin10, dimensions: 10, n_train: 10000, bound: 2, noise: 0.3, short_name: sin10}
  multisin10-s05: {function: multisin, dimensions: 10, n_train: 10000, bound: 3, noise: 0.5, short_name: multisin10}
  multisin20-s05: {function: multisin, dimensions: 20, n_train: 20000, bound: 3, noise: 0.5, short_name: multisin20}
  multisin10-printed: {function: multisin-printed, dimensions: 10, n_train: 10000, bound: 3, noise: 0.5}
  wave-sparse: {function: wave, dimensions: 1, n_train: 40, n_test: 500, bound: 2, noise: 0.5}
  wave-dense: {function: wave, dimensions: 1, n_train: 200, n_test: 500, bound: 2, noise: 0.5}
  wave-few: {function: wave, dimensions: 1, n_train: 30, n_test: 500, bound: 2, noise: 0.3}
  multisin4-s05: {function: multisin, dimensions: 4, n_train: 300, n_test: 2000, bound: 3, noise: 0.5}

studies:
  illustrations:
    - datasets: [wave-sparse]
      architectures: [1x64]
      sigmas: [0.01, 5, 0.5]
      seeds: 1
      training: &one-dimensional {epochs: 20000, learning_rate: 0.01, decay: true, particles: 1}
      evaluation: &few-curves {curve_every: 500}
    - datasets: [wave-dense]
      architectures: [linear]
      sigmas: [0.5, inferred]
      seeds: 1
      training: *one-dimensional
      evaluation: *few-curves

  protocol-check:
    - datasets: &both-functions [multisin10-s05, multisin10-printed]
      architectures: [3x64]
      sigmas: [0.05, 0.5, 5, inferred]
      protocol: [thesis, standard]
      seeds: 3
    - datasets: *both-functions
      architectures: [1x16]
      sigmas: [0.5, inferred]
      protocol: [thesis, standard]
      seeds: 3
