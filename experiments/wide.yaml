# A wide network at three σ on the thesis's full schedule, with the five particles of its public settings.
preset: thesis
device: cpu
run: [wide]
studies:
  wide:
    datasets: sin10-s03
    architectures: 3x256
    sigmas: [0.03, 3, inferred]
    protocol: thesis
    seeds: 1
    training: {particles: 5}
