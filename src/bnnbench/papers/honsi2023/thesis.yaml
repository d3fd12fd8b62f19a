# The thesis's studies, and those that carry its questions to other methods, at the full budget.

studies:
  sigma-extremes:
    - datasets: [sin10-s03]
      architectures: [3x256]
      sigmas: [0.03, 0.3, 3, inferred]
      protocol: thesis
    - datasets: [multisin10-s05]
      architectures: [3x64]
      sigmas: [0.05, 0.5, 5, inferred]
      protocol: thesis
    - datasets: [multisin20-s05]
      architectures: [3x512]
      sigmas: [0.05, 0.5, 5, inferred]
      protocol: thesis
      seeds: 5

  misspecification:
    - datasets: [sin10-s03]
      architectures: [3x256, 2x128, 1x64, linear]
      sigmas: [0.3, inferred]
      protocol: thesis
    - datasets: [multisin10-s05]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.5, inferred]
      protocol: thesis
    - datasets: [multisin20-s05]
      architectures: [3x512, 2x256, 1x128, linear]
      sigmas: [0.5, inferred]
      protocol: thesis

  model-selection:
    - datasets: [sin10-s03]
      architectures: [3x256, 2x128, 1x64, linear]
      sigmas: [0.3]
      protocol: thesis
    - datasets: [multisin10-s05]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.5]
      protocol: thesis
    - datasets: [multisin20-s05]
      architectures: [3x512, 2x256, 1x128, linear]
      sigmas: [0.5]
      protocol: thesis

  # The fixed σ is a guess that knows nothing of the data: a quarter of the target's SD.
  uci-sigma:
    - datasets: &small-sets [boston, concrete, energy, wine, yacht]
      methods: mfvi
      architectures: 1x50
      sigmas: &fixed-and-inferred [{standardized: 0.25}, inferred]
      seeds: 20
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.01, decay: true, particles: 1}
    - datasets: *small-sets
      methods: dropout
      architectures: 1x50
      sigmas: *fixed-and-inferred
      seeds: 20
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.01, decay: true}
      evaluation: {draws: 100, curve_every: 200}
    - datasets: *small-sets
      methods: [anchored, gp]
      architectures: 1x50
      sigmas: *fixed-and-inferred
      seeds: 20
      prior: {first: {weights: 10, biases: 10, per_input: true}, output: {per_input: true}}
      training: {epochs: 400, batch_size: 64, learning_rate: 0.02, decay: true}

  inference-comparison:
    - datasets: wave-few
      methods: [unconstrained, mfvi, nuts]
      architectures: 3x64
      sigmas: 0.3
      seeds: 1
      members: 1
      prior: {first: {weights: 4, biases: 4}, hidden: {weights: 4, per_input: true}, output: {weights: 4, per_input: true}}
      training: {epochs: 20000, learning_rate: 0.005, decay: true}
      evaluation: {draws: 400, curve_every: 1000}
      sampling: {chains: 4, warmup: 500, samples: 500, max_tree_depth: 10}

  mcmc:
    - datasets: multisin4-s05
      methods: [mfvi, nuts]
      architectures: [linear, 1x8, 1x32]
      sigmas: [0.05, 0.5, 5, inferred]
      seeds: 3
      training: {epochs: 20000, learning_rate: 0.005, decay: true}
      evaluation: {draws: 500, curve_every: 1000}
      sampling: {chains: 4, warmup: 1000, samples: 1000, max_tree_depth: 10}
