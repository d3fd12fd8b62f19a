# On the five small sets, at the quick budget. No method has settings for one set alone.

methods:
  reference: {use: mclmc, params: &long {chains: 8, tuning_steps: 10000, sampling_steps: 40000, energy_variance: 0.0005}}
  second-reference: {use: mclmc, params: {<<: *long, stream: 1}}

studies:
  uci-leaderboard:
    - {datasets: &sets [boston, concrete, energy, wine, yacht], seeds: &splits 5, methods: auto}
    - &sampled
      datasets: *sets
      seeds: *splits
      methods: [mclmc, gp-ard]
      architectures: 2x16
      sigmas: inferred
      search_rows: 1000
      evaluation: {draws: 400}
    - &variational
      datasets: *sets
      seeds: *splits
      methods: mfvi
      architectures: 1x50
      sigmas: inferred
      training: {epochs: 1000, batch_size: 128, learning_rate: 0.01, decay: true, particles: 1}
      evaluation: {draws: 100, curve_every: 250}
    - &ensembles
      datasets: *sets
      seeds: *splits
      methods: [anchored, regularized, unconstrained, dropout, gp]
      architectures: 1x50
      sigmas: inferred
      prior: {first: {weights: 10, biases: 10, per_input: true}, output: {per_input: true}}
      training: {epochs: 400, batch_size: 64, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 200}
    - &deep
      datasets: *sets
      seeds: *splits
      methods: deep-ensemble
      architectures: 1x50
      sigmas: inferred
      training: {epochs: 40, batch_size: 16, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 20}
    - &baselines
      datasets: *sets
      seeds: *splits
      methods: [laplace, sghmc, swag, ivon, boosting]
      architectures: 1x50
      sigmas: inferred
      evaluation: {draws: 100}

  # With no seeds, every input gets its gap.
  uci-gap:
    - {datasets: &gaps [boston-gap, concrete-gap, energy-gap, wine-gap, yacht-gap], methods: auto}
    - {<<: *sampled, datasets: *gaps, seeds: null}
    - {<<: *variational, datasets: *gaps, seeds: null}
    - {<<: *ensembles, datasets: *gaps, seeds: null}
    - {<<: *deep, datasets: *gaps, seeds: null}
    - {<<: *baselines, datasets: *gaps, seeds: null}

  # One model: 1x50 ReLUs, a N(0, 1) prior and a fixed σ. The last grid's methods have other models.
  fidelity:
    - &model
      datasets: &judged [boston, yacht]
      seeds: &few 1
      methods: [reference, second-reference, mclmc, sghmc, swag, ivon, gp]
      architectures: 1x50
      sigmas: {standardized: 0.25}
      evaluation: {draws: 1000}
    - {<<: *model, methods: laplace, prior_precision: 1}
    - {<<: *model, methods: [nuts, metropolis], sampling: {chains: 4, warmup: 200, samples: 250, max_tree_depth: 8}}
    - <<: *model
      methods: [mfvi, anchored, regularized, unconstrained, dropout]
      members: 10
      training: {epochs: 2000, batch_size: 128, learning_rate: 0.01, decay: true, particles: 1}
      evaluation: {draws: 1000, curve_every: 1000}
    - {<<: *deep, datasets: *judged, seeds: *few}
    - {datasets: *judged, seeds: *few, methods: [gp-ard, boosting, auto], sigmas: inferred, search_rows: 1000}
