datasets:
  testbed-2d: {testbed: independent, dimensions: 2, rows: [10, 100]}
  testbed-dyadic-2: {testbed: dyadic, dimensions: 2, rows: [20, 200]}
  testbed-dyadic-10: {testbed: dyadic, dimensions: 10, rows: [10, 100, 1000]}
  testbed-dyadic-100: {testbed: dyadic, dimensions: 100, rows: [100]}

studies:
  testbed:
    # The prior is near the truth's. Each problem divides its last layer's SD by the temperature.
    - &trained
      datasets: &testbed [testbed-2d, testbed-dyadic-2, testbed-dyadic-10, testbed-dyadic-100]
      seeds: &seeds 2
      methods: map
      architectures: 2x50
      prior: &truth
        first: {biases: 0.3, per_input: true}
        hidden: {biases: 0.01, per_input: true}
        output: {biases: 0.01, per_input: true}
      training: {epochs: 200, batch_size: 128, learning_rate: 0.01, decay: true}
      evaluation: &drawn {draws: 200, curve_every: 1000}
    - {<<: *trained, methods: anchored, members: 20}
    - {<<: *trained, methods: dropout, dropout_rate: 0.1}
    - &plain {datasets: *testbed, seeds: *seeds, architectures: 2x50, evaluation: *drawn, methods: laplace, prior: *truth}
    - {<<: *plain, methods: mclmc, tuning_steps: 500, sampling_steps: 500, start_steps: 500}
    - datasets: *testbed
      seeds: *seeds
      methods: deep-ensemble
      architectures: 2x50
      members: 10
      training: {epochs: 50, batch_size: 128, learning_rate: 0.003, decay: true}
      evaluation: *drawn
    - {datasets: *testbed, seeds: *seeds, methods: auto, effort: 0.25}

  optimisation:
    - &searched
      datasets: &problems [branin, hartmann6, ackley10, concrete-pool, energy-pool, power-pool]
      seeds: &runs 3
      methods: [anchored, dropout, mfvi]
      architectures: 1x50
      sigmas: inferred
      prior: &wide {first: {weights: 10, biases: 10, per_input: true}, output: {per_input: true}}
      training: {epochs: 300, batch_size: 64, learning_rate: 0.02, decay: true}
      evaluation: &few {draws: 64, curve_every: 1000}
      members: 10
    - datasets: *problems
      seeds: *runs
      methods: deep-ensemble
      architectures: 1x50
      members: 10
      training: {epochs: 100, batch_size: 16, learning_rate: 0.02, decay: true}
      evaluation: *few
    - &sampled {datasets: *problems, seeds: *runs, methods: laplace, architectures: 1x50, prior: *wide, evaluation: *few}
    - {<<: *sampled, methods: mclmc, architectures: 2x16, tuning_steps: 2000, sampling_steps: 2000, start_steps: 1000}
    - {datasets: *problems, seeds: *runs, methods: [auto, gp-ard, random-choice], effort: 0.15}
