# The leaderboard as docs/leaderboard.md has it: all 20 splits of the small sets, and `auto` alone on
# the first few of the large ones.
preset: quick
run: [uci-leaderboard]
studies:
  uci-leaderboard:
    - {datasets: &sets [boston, concrete, energy, wine, yacht], seeds: &splits 20, methods: auto}
    - {datasets: [kin8nm, naval, power], seeds: 5, methods: auto}
    - {datasets: protein, seeds: 2, methods: auto}
    - datasets: *sets
      seeds: *splits
      methods: [mclmc, gp-ard]
      architectures: 2x16
      sigmas: inferred
      search_rows: 1000
      evaluation: {draws: 400}
    - datasets: *sets
      seeds: *splits
      methods: mfvi
      architectures: 1x50
      sigmas: inferred
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.01, decay: true, particles: 1}
      evaluation: {draws: 100, curve_every: 250}
    - datasets: *sets
      seeds: *splits
      methods: [anchored, regularized, unconstrained, dropout, gp]
      architectures: 1x50
      sigmas: inferred
      prior: {first: {weights: 10, biases: 10, per_input: true}, output: {per_input: true}}
      training: {epochs: 400, batch_size: 64, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 200}
    - datasets: *sets
      seeds: *splits
      methods: deep-ensemble
      architectures: 1x50
      sigmas: inferred
      training: {epochs: 40, batch_size: 16, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 20}
    - datasets: *sets
      seeds: *splits
      methods: [laplace, sghmc, swag, ivon, boosting]
      architectures: 1x50
      sigmas: inferred
      evaluation: {draws: 100}
