# `ood-cifar10` with the published network and five members, in about four core-hours.
device: cpu
run: [ood-cifar10]
datasets:
  cifar10: {train_rows: 32000}
studies:
  ood-cifar10:
    - &ensemble
      datasets: cifar10
      methods: unconstrained
      members: 5
      architectures: convnet
      seeds: 1
      prior:
        first: &relu {weights: 2, biases: 0.01, per_input: true}
        hidden: *relu
        output: {weights: 10, biases: 0.1, per_input: true}
      training: {epochs: 1, batch_size: 64, learning_rate: 0.0001, decay: true}
      evaluation: {curve_rows: 200}
    - &penalised
      <<: *ensemble
      methods: anchored
      # One epoch is too short to reach an anchor from another draw, so members start at theirs.
      # `code` divides the penalty by the batch size, and 64 / 32,000 restores that of the formula.
      anchoring: code
      temperature: 0.002
    - <<: *penalised
      methods: regularized
      members: [1, 5]
