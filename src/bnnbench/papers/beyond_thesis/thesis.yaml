# What the thesis left open, at the full budget.

studies:
  # Both methods have the same model, and mfvi has the correct ELBO.
  mcmc-full:
    - &thesis-data
      datasets: multisin10-s05
      methods: [mclmc, mfvi]
      architectures: 3x64
      sigmas: &around-half [0.05, 0.5, 5, inferred]
      seeds: 3
      start_steps: 50000
      tuning_steps: 40000
      sampling_steps: 20000
    - {<<: *thesis-data, architectures: [2x32, 1x16, linear], sigmas: [0.5, inferred]}
    - {<<: *thesis-data, datasets: sin10-s03, architectures: 3x256, sigmas: [0.03, 0.3, 3, inferred]}
    - {<<: *thesis-data, datasets: sin10-s03, architectures: [2x128, 1x64, linear], sigmas: [0.3, inferred]}
    - {<<: *thesis-data, datasets: multisin20-s05, architectures: 3x512}
    - {<<: *thesis-data, datasets: multisin20-s05, architectures: [2x256, 1x128, linear], sigmas: [0.5, inferred]}

  # With 300 rows and 1,249 weights, the prior matters. So does the bias of mclmc's default steps.
  priors:
    - &few-rows
      datasets: multisin4-s05
      methods: mclmc
      architectures: 2x32
      sigmas: *around-half
      tuning_steps: 40000
      sampling_steps: 40000
      energy_variance: 0.0001
      prior: {family: [gaussian, laplace, student-t, hierarchical]}
    - {<<: *few-rows, architectures: linear, sigmas: [0.5, inferred]}
    - {<<: *few-rows, prior: &gaussian {family: [gaussian]}, temperature: [0.1, 10]}
    - {<<: *few-rows, prior: *gaussian, temperature: [0.1, 10], architectures: linear, sigmas: [0.5, inferred]}
    - {<<: *few-rows, prior: *gaussian, temperature: [0.01, 100], sigmas: 0.5}

  noise:
    - datasets: noisy
      methods: [mclmc, mfvi]
      architectures: 2x16
      activation: silu
      sigmas: inferred
      likelihood: [gaussian, student-t, heteroscedastic]
      tuning_steps: 20000
      sampling_steps: 20000
      training: {learning_rate: 0.005, decay: true}
