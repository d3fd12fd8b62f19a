# The studies of Pearce et al. (2020), at the full budget.

studies:
  # Each set's σ, prior and schedule are those of the authors' public code.
  uci:
    - datasets: boston
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.2449}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 10, biases: 10, per_input: true}, output: &output {biases: 0, per_input: true}}
      training: {epochs: 3000, batch_size: 64, learning_rate: 0.05, decay_rate: 0.995}
    - datasets: concrete
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.2236}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 40, biases: 40, per_input: true}, output: *output}
      training: {epochs: 2000, batch_size: 64, learning_rate: 0.05, decay_rate: 0.997}
    - datasets: energy
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.0003162}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 12, biases: 12, per_input: true}, output: *output}
      training: {epochs: 2000, batch_size: 64, learning_rate: 0.05, decay_rate: 0.997}
    - datasets: kin8nm
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.1414}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 40, biases: 40, per_input: true}, output: *output}
      training: {epochs: 2000, batch_size: 256, learning_rate: 0.1, decay_rate: 0.998}
    - datasets: naval
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.0003162}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 200, biases: 200, per_input: true}, output: *output}
      training: {epochs: 1000, batch_size: 256, learning_rate: 0.1, decay_rate: 0.997}
    - datasets: power
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.2236}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 4, biases: 4, per_input: true}, output: *output}
      training: {epochs: 1000, batch_size: 256, learning_rate: 0.2, decay_rate: 0.995}
    - datasets: protein
      methods: [anchored, gp]
      architectures: 1x100
      sigmas: {standardized: 0.7071}
      seeds: 5
      anchoring: code
      max_rows: 10000
      prior: {first: {weights: 50, biases: 50, per_input: true}, output: *output}
      training: {epochs: 3000, batch_size: 8192, learning_rate: 0.1, decay_rate: 0.995}
    - datasets: protein
      methods: deep-ensemble
      architectures: 1x100
      sigmas: inferred
      seeds: 5
      training: {epochs: 40, batch_size: 100, learning_rate: 0.02, decay: true}
      evaluation: {curve_every: 4}
    - datasets: wine
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.7071}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 20, biases: 20, per_input: true}, output: *output}
      training: {epochs: 500, batch_size: 64, learning_rate: 0.05, decay_rate: 0.997}
    - datasets: yacht
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: {standardized: 0.0003162}
      seeds: 20
      anchoring: code
      max_rows: 11000
      prior: {first: {weights: 15, biases: 15, per_input: true}, output: *output}
      training: {epochs: 3000, batch_size: 64, learning_rate: 0.05, decay_rate: 0.997}
    - datasets: [boston, concrete, energy, kin8nm, naval, power, wine, yacht]
      methods: deep-ensemble
      architectures: 1x50
      sigmas: inferred
      seeds: 20
      training: {epochs: 40, batch_size: 16, learning_rate: 0.02, decay: true}
      evaluation: {curve_every: 4}

  uci-song:
    - datasets: song
      methods: [anchored, gp]
      architectures: 1x100
      sigmas: {standardized: 0.8367}
      seeds: 1
      anchoring: code
      max_rows: 20000
      prior: {first: {weights: 2, biases: 2, per_input: true}, output: *output}
      training: {epochs: 500, batch_size: 32768, learning_rate: 0.01, decay_rate: 0.996}
    - datasets: song
      methods: deep-ensemble
      architectures: 1x100
      sigmas: inferred
      seeds: 1
      training: {epochs: 40, batch_size: 100, learning_rate: 0.02, decay: true}
      evaluation: {curve_every: 4}

  # Output weights have the variance 1 / width, so one GP serves every width.
  gp-convergence:
    - datasets: boston-half
      methods: gp
      architectures: 1x1024
      sigmas: {standardized: 0.3162}
      seeds: 10
      prior: &wide {first: {weights: 2, biases: 2}, output: *output}
    - datasets: boston-half
      methods: anchored
      architectures: [1x4, 1x16, 1x64]
      members: [3, 5, 10, 20, 40]
      anchoring: code
      sigmas: {standardized: 0.3162}
      seeds: 10
      prior: *wide
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.001, decay: false}
      evaluation: {curve_every: 100}
    - datasets: boston-half
      methods: anchored
      architectures: [1x256, 1x1024]
      members: [3, 5, 10, 20, 40]
      anchoring: code
      sigmas: {standardized: 0.3162}
      seeds: 10
      prior: *wide
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.0002, decay: false}
      evaluation: {curve_every: 100}

  toy-regression:
    - datasets: six-points
      methods: [gp, nuts, mfvi, dropout, anchored]
      architectures: 1x100
      activation: [relu, erf]
      sigmas: 0.0316
      seeds: 1
      members: 10
      dropout_rate: 0.2
      prior: {first: {weights: 10, biases: 10}, output: *output}
      training: {epochs: 20000, learning_rate: 0.01, decay: true}
      evaluation: {draws: 500, curve_every: 1000}
      sampling: {chains: 4, warmup: 1000, samples: 1000, max_tree_depth: 10}
    - datasets: six-points
      methods: [unconstrained, regularized]
      architectures: 1x100
      sigmas: 0.0316
      seeds: 1
      members: 10
      prior: {first: {weights: 10, biases: 10}, output: *output}
      training: {epochs: 20000, learning_rate: 0.01, decay: true}
      evaluation: {curve_every: 1000}

  rms-theory:
    - datasets: boston
      methods: regularized
      members: 1
      architectures: 2x50
      sigmas: {standardized: 0.2449}
      seeds: 1
      prior: &fan-in {first: {weights: 2, biases: 0.1, per_input: true}, hidden: {weights: 2, biases: 0.1, per_input: true}, output: {per_input: true}}
      training: {epochs: 3000, batch_size: 64, learning_rate: 0.005, decay: true}
    - datasets: fashion-5k
      methods: regularized
      members: 1
      architectures: 2x100
      seeds: 1
      prior: *fan-in
      training: {epochs: 100, batch_size: 128, learning_rate: 0.002, decay: true}
      evaluation: {curve_every: 5, curve_rows: 2000}

  # For classification the source gives no priors or schedules, so these are this project's: chosen
  # on validation rows. CIFAR-10's are untried here; experiments/cifar10.yaml has tried ones.
  ood-fashion:
    - &fashion
      datasets: fashion
      methods: regularized
      members: [1, 5]
      architectures: 3x100
      seeds: 5
      prior: &pixels
        first: {weights: 15, biases: 0.02, per_input: true}
        hidden: {weights: 1, biases: 0.01, per_input: true}
        output: &logits {weights: 10, biases: 0.1, per_input: true}
      training: {epochs: 20, batch_size: 256, learning_rate: 0.002, decay: true}
      evaluation: {curve_every: 2, curve_rows: 2000}
    - <<: *fashion
      methods: [unconstrained, anchored]
      members: 5
    - datasets: fashion
      methods: [laplace, swag, ivon]
      architectures: 3x100
      seeds: 5
      prior: *pixels
      learning_rate: 0.002
      evaluation: {draws: 30}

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
      prior: {first: {weights: 0.1, biases: 0}, hidden: {weights: 2, biases: 0.02, per_input: true}, output: *logits}
      training: {epochs: 4, batch_size: 64, learning_rate: 0.005, decay: true}
      evaluation: {curve_every: 1, curve_rows: 2000}
    - <<: *imdb
      methods: [unconstrained, anchored]
      members: 5
