# The models of `bnnbench compare`. It adds the dataset, and epochs and a batch size to suit its rows.
# A method that reads a network or a σ gets 1x50 and an inferred one, unless its grid says otherwise.

# `splits` and `auto`, which is that method's `effort`, are by the most rows that get so much.
# `steps` are those of a network that has epochs.
efforts:
  low:
    field: [boosting, laplace, linear, mean]
    splits: {500: 5, .inf: 1}
    auto: {.inf: 0.5}
    steps: 5000
  medium:
    field: &all [auto, boosting, laplace, mfvi, anchored, gp, dropout, deep-ensemble, linear, mean]
    splits: {5000: 5, 20000: 3, .inf: 1}
    auto: {20000: 1, .inf: 0.5}
    steps: 20000
  high:
    field: *all
    splits: {5000: 10, 20000: 5, .inf: 3}
    auto: {.inf: 3}
    steps: 60000

grids:
  linear: {methods: laplace, architectures: linear}
  # Under a prior that ignores their number, 200 inputs would predict 14 SDs of the target. On 100
  # rows, the KL term prunes a wider network, or one with small output weights, to a line.
  mfvi:
    architectures: 1x16
    training: {learning_rate: 0.01}
    prior: {first: {per_input: true}}
  anchored:
    training: {learning_rate: 0.02}
    prior: &wide
      first: {weights: 10, biases: 10, per_input: true}
      output: {weights: 1, biases: 1, per_input: true}
  gp: {max_rows: 2000, prior: *wide}
  dropout: {training: {learning_rate: 0.01}}
  # With no penalty, its variances overfit in a long run.
  deep-ensemble:
    training: {epochs: 40, learning_rate: 0.02, batch_size: 16}
    evaluation: {curve_every: 2}
