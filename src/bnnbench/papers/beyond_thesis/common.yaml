datasets:
  noisy:
    function: multisin
    dimensions: 4
    n_train: 1000
    bound: 3
    noise: 0.5
    noise_shape: [gaussian, heavy-tailed, input-dependent, contaminated]
