# The datasets of Pearce et al. (2020).

datasets:
  six-points: {function: six-points, dimensions: 1, n_train: 6, n_test: 400, bound: 1, noise: 0.0316}
  boston-half: {uci: boston, train_fraction: 0.5}
  boston: {uci: boston}
  concrete: {uci: concrete}
  energy: {uci: energy}
  kin8nm: {uci: kin8nm}
  naval: {uci: naval}
  power: {uci: power}
  protein: {uci: protein}
  wine: {uci: wine}
  yacht: {uci: yacht}
  song: {uci: song}
  fashion: {benchmark: fashion}
  fashion-5k: {benchmark: fashion, train_rows: 5000}
  cifar10: {benchmark: cifar10}
  cifar10-2k: {benchmark: cifar10, train_rows: 2000}
  imdb: {benchmark: imdb}
