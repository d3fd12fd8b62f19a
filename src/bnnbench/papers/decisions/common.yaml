datasets:
  branin: {optimise: branin, rounds: 9}
  hartmann6: {optimise: hartmann6, rounds: 19}
  ackley10: {optimise: ackley10, rounds: 19}
  # The strongest concrete, the building that needs the least heating, and the best hour of a power plant.
  concrete-pool: {optimise: concrete, goal: maximize, rounds: 8, batch: 3}
  energy-pool: {optimise: energy, rounds: 5, batch: 2}
  power-pool: {optimise: power, goal: maximize, rounds: 8, batch: 5}

methods:
  map: {use: regularized, params: {members: 1}}
  random-choice: {use: mean}
