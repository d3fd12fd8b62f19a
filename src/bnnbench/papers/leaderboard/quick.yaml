# The leaderboard on the five small sets, at the quick budget. No method has settings for one set alone.

studies:
  uci-leaderboard:
    - datasets: &sets [boston, concrete, energy, wine, yacht]
      methods: auto
      seeds: &splits 3
    - datasets: *sets
      methods: [mclmc, gp-ard]
      architectures: 2x16
      sigmas: inferred
      seeds: *splits
      search_rows: 1000
      evaluation: {draws: 400}
    - datasets: *sets
      methods: mfvi
      architectures: 1x50
      sigmas: inferred
      seeds: *splits
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.01, decay: true, particles: 1}
      evaluation: {draws: 100, curve_every: 250}
    - datasets: *sets
      methods: anchored
      architectures: 1x50
      sigmas: inferred
      seeds: *splits
      prior: {first: {weights: 10, biases: 10, per_input: true}, output: {per_input: true}}
      training: {epochs: 400, batch_size: 64, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 200}
    - datasets: *sets
      methods: deep-ensemble
      architectures: 1x50
      sigmas: inferred
      seeds: *splits
      training: {epochs: 40, batch_size: 16, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 20}
