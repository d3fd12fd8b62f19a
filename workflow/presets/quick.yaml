# Minutes on a laptop. The built-in studies are under src/bnnbench/papers.

budget:
  seeds: 3
  training: {epochs: 500, learning_rate: 0.005, decay: true, batch_size: 512, particles: 1}
  evaluation: {draws: 100, curve_rows: 2000}
