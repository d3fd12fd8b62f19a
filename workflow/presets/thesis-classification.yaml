# The classification studies, at the thesis budget. The source gives no priors or schedules, so
# these are this project's: chosen on validation rows, but untried for CIFAR-10.

studies:
  ood-fashion:
    - &fashion
      datasets: fashion
      methods: regularized
      members: [1, 5]
      architectures: 3x100
      seeds: 5
      prior:
        first: {weights: 15, biases: 0.02, per_input: true}
        hidden: {weights: 1, biases: 0.01, per_input: true}
        output: &output {weights: 10, biases: 0.1, per_input: true}
      training: {epochs: 20, batch_size: 256, learning_rate: 0.002, decay: true}
      evaluation: {curve_every: 2, curve_rows: 2000}
    - <<: *fashion
      methods: [unconstrained, anchored]
      members: 5

  ood-cifar10:
    - &cifar10
      datasets: cifar10
      methods: regularized
      members: [1, 5]
      architectures: convnet
      seeds: 3
      prior:
        first: &relu {weights: 2, biases: 0.01, per_input: true}
        hidden: *relu
        output: {weights: 1, biases: 0.1, per_input: true}
      training: {epochs: 50, batch_size: 128, learning_rate: 0.0003, decay: true}
      evaluation: {curve_every: 5, curve_rows: 2000}
    - <<: *cifar10
      methods: unconstrained
      members: 5
    - <<: *cifar10
      methods: anchored
      members: [5, 10]

  ood-imdb:
    - &imdb
      datasets: imdb
      methods: regularized
      members: [1, 5]
      architectures: textnet
      seeds: 5
      prior: {first: {weights: 0.1, biases: 0}, hidden: {weights: 2, biases: 0.02, per_input: true}, output: *output}
      training: {epochs: 4, batch_size: 64, learning_rate: 0.005, decay: true}
      evaluation: {curve_every: 1, curve_rows: 2000}
    - <<: *imdb
      methods: [unconstrained, anchored]
      members: 5
