# The models of `bnnbench compare`. It adds the dataset, and epochs and a batch size to suit its rows.

grids:
  - {methods: mfvi, architectures: [linear, 1x50], sigmas: inferred, training: {learning_rate: 0.01}}
  - methods: [anchored, gp]
    architectures: 1x50
    sigmas: inferred
    max_rows: 2000
    training: {learning_rate: 0.02}
    prior:
      first: {weights: 10, biases: 10, per_input: true}
      output: {weights: 1, biases: 1, per_input: true}
  - {methods: dropout, architectures: 1x50, sigmas: inferred, training: {learning_rate: 0.01}}
  # With no penalty, its variances overfit in a long run.
  - methods: deep-ensemble
    architectures: 1x50
    sigmas: inferred
    training: {epochs: 40, learning_rate: 0.02, batch_size: 16}
    evaluation: {curve_every: 2}
