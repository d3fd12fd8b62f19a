# Each source's full protocol.

budget:
  seeds: 10
  training: {epochs: 10000, learning_rate: 0.0001, decay: false, batch_size: 512, particles: 10}
  evaluation: {draws: 1000}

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
