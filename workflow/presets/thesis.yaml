# Each source's full protocol. The built-in studies are under src/bnnbench/papers.

budget:
  seeds: 10
  training: {epochs: 10000, learning_rate: 0.0001, decay: false, batch_size: 512, particles: 10}
  evaluation: {draws: 1000}
