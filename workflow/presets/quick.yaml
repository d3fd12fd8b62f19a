# Minutes on a laptop. The short schedule does not carry over to wide networks, so all three
# datasets get the architectures that the thesis uses on multisin10.

budget:
  seeds: 3
  training: {epochs: 500, learning_rate: 0.005, decay: true, batch_size: 512, particles: 1}
  evaluation: {draws: 100, curve_rows: 2000}

studies:
  sigma-extremes:
    - datasets: [sin10-s03]
      architectures: [3x64]
      sigmas: [0.03, 0.3, 3, inferred]
      protocol: thesis
    - datasets: [multisin10-s05]
      architectures: [3x64]
      sigmas: [0.05, 0.5, 5, inferred]
      protocol: thesis
    - datasets: [multisin20-s05]
      architectures: [3x64]
      sigmas: [0.05, 0.5, 5, inferred]
      protocol: thesis
      training: {epochs: 250}

  misspecification:
    - datasets: [sin10-s03]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.3, inferred]
      protocol: thesis
    - datasets: [multisin10-s05]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.5, inferred]
      protocol: thesis
    - datasets: [multisin20-s05]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.5, inferred]
      protocol: thesis
      training: {epochs: 250}

  model-selection:
    - datasets: [sin10-s03]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.3]
      protocol: thesis
    - datasets: [multisin10-s05]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.5]
      protocol: thesis
    - datasets: [multisin20-s05]
      architectures: [3x64, 2x32, 1x16, linear]
      sigmas: [0.5]
      protocol: thesis
      training: {epochs: 250}
