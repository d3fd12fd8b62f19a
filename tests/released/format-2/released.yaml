run: [numbers, labels]
device: cpu
budget:
  seeds: 1
  training: {epochs: 20, batch_size: 32}
  evaluation: {draws: 8, curve_every: 10}
  sampling: {chains: 2, warmup: 10, samples: 8}
datasets:
  costs: {path: works.csv, target: cost, drop: grade, one_hot_up_to: 5}
  grades: {path: works.csv, target: grade, drop: cost}
methods:
  resampled: {use: "own.py:Resampled"}
  chosen:
    select: [{methods: resampled}, {methods: mean}]
    by: crps
  blend:
    stack:
      - {methods: gp, architectures: 1x4, sigmas: inferred}
      - {methods: boosting}
      - {methods: mean}
studies:
  numbers:
    - datasets: costs
      methods: [mfvi, anchored, regularized, unconstrained, deep-ensemble, dropout, gp, nuts,
                metropolis, laplace, sghmc, swag, ivon]
      architectures: 1x4
      sigmas: inferred
    - {datasets: costs, methods: gp-ard, sigmas: inferred}
    - {datasets: costs, methods: [boosting, mean, resampled, chosen, blend]}
    - {datasets: costs, methods: auto, effort: 0.005}
    - datasets: costs
      methods: mclmc
      architectures: 1x4
      sigmas: inferred
      likelihood: [gaussian, student-t, heteroscedastic]
      params: {chains: 2, start_steps: 20, tuning_steps: 20, sampling_steps: 20}
    - {datasets: costs, methods: mfvi, architectures: 1x4, sigmas: inferred, likelihood: heteroscedastic}
    - datasets: costs
      methods: [blend, mean]
      conformal: [plain, scaled]
      calibration_fraction: 0.25
  labels:
    - datasets: grades
      methods: [anchored, regularized, laplace, sghmc, swag, ivon]
      architectures: 1x4
    - {datasets: grades, methods: [boosting, mean]}
    - {datasets: grades, methods: auto, effort: 0.005}
    - {datasets: grades, methods: boosting, conformal: plain, calibration_fraction: 0.25}
