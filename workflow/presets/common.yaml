# The built-in datasets, and the studies that are the same under every preset.

datasets:
  sin10-s03: {function: sin10, dimensions: 10, n_train: 10000, bound: 2, noise: 0.3}
  multisin10-s05: {function: multisin, dimensions: 10, n_train: 10000, bound: 3, noise: 0.5}
  multisin20-s05: {function: multisin, dimensions: 20, n_train: 20000, bound: 3, noise: 0.5}
  multisin10-printed: {function: multisin-printed, dimensions: 10, n_train: 10000, bound: 3, noise: 0.5}
  wave-sparse: {function: wave, dimensions: 1, n_train: 40, n_test: 500, bound: 2, noise: 0.5}
  wave-dense: {function: wave, dimensions: 1, n_train: 200, n_test: 500, bound: 2, noise: 0.5}
  wave-few: {function: wave, dimensions: 1, n_train: 30, n_test: 500, bound: 2, noise: 0.3}
  six-points: {function: six-points, dimensions: 1, n_train: 6, n_test: 400, bound: 1, noise: 0.0316}
  multisin4-s05: {function: multisin, dimensions: 4, n_train: 300, n_test: 2000, bound: 3, noise: 0.5}
  boston-half: {uci: boston, train_fraction: 0.5}
  boston: {uci: boston}
  concrete: {uci: concrete}
  energy: {uci: energy}
  kin8nm: {uci: kin8nm}
  naval: {uci: naval}
  power: {uci: power}
  protein: {uci: protein}
  wine: {uci: wine}
  yacht: {uci: yacht}
  song: {uci: song}
  fashion: {benchmark: fashion}
  fashion-5k: {benchmark: fashion, train_rows: 5000}
  cifar10: {benchmark: cifar10}
  cifar10-2k: {benchmark: cifar10, train_rows: 2000}
  imdb: {benchmark: imdb}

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
