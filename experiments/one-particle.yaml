# Is one particle enough for the networks of width 256? On the thesis's full schedule.
preset: thesis
device: cpu
run: [one-particle]
studies:
  one-particle:
    - &one
      datasets: sin10-s03
      architectures: 3x256
      sigmas: inferred
      protocol: thesis
      seeds: 3
      training: {particles: 1}
    - <<: *one
      datasets: multisin20-s05
      architectures: 2x256
      sigmas: [0.5, inferred]
      seeds: 1
    - {<<: *one, sigmas: 0.3, seeds: 1}
