# Every example in one study. In this folder:  pip install scikit-learn ngboost && bnnbench run

run: [examples]

datasets:
  friedman: {use: friedman.py:friedman, params: {rows: 500}}

architectures:
  resnet: {use: resnet.py:resnet, params: {width: 32}}

metrics:
  pinball: {use: friedman.py:pinball, better: lower, label: Pinball loss}

methods:
  ridge: {use: ridge.py:Ridge, label: Ridge}
  robust: {use: training_loop.py:RobustNetwork, label: Student-t network}
  rbf-gp: {use: libraries.py:gaussian_process, label: GP (scikit-learn)}
  ngboost: {use: libraries.py:NGBoost, label: NGBoost}
  tuned-ridge:
    label: Tuned ridge
    select: {methods: ridge, params: {alpha: [0.01, 10, 1000]}}
  blend:
    label: Stack
    stack:
      - {methods: [rbf-gp, ngboost]}
      - methods: anchored
        architectures: 1x50
        sigmas: inferred
        prior: &prior {first: {weights: 2, per_input: true}, hidden: {per_input: true}, output: {per_input: true}}

budget:
  seeds: 2
  training: {epochs: 100, batch_size: 64, learning_rate: 0.01}
  evaluation: {curve_every: 10}

studies:
  examples:
    - {datasets: friedman, methods: [tuned-ridge, rbf-gp, ngboost, blend]}
    - {datasets: friedman, methods: [robust, anchored], architectures: [64-32, resnet], sigmas: inferred, prior: *prior}
