# The thesis's full schedule at one particle, for the models that a CPU can afford.
preset: thesis
device: cpu
run: [reproduction]
budget:
  seeds: 3
  training: {particles: 1}
studies:
  reproduction:
    - {datasets: multisin10-s05, architectures: 3x64, sigmas: [0.05, 0.5, 5, inferred], protocol: thesis}
    - {datasets: multisin10-s05, architectures: [2x32, 1x16, linear], sigmas: [0.5, inferred], protocol: thesis}
    - {datasets: sin10-s03, architectures: 2x128, sigmas: [0.3, inferred], protocol: thesis, seeds: 1}
    - {datasets: sin10-s03, architectures: [1x64, linear], sigmas: [0.3, inferred], protocol: thesis}
    - {datasets: multisin20-s05, architectures: [1x128, linear], sigmas: [0.5, inferred], protocol: thesis}
