# The GP with a length scale for each input, on the 20 standard splits of the five small UCI sets.
run: [gp-ard]
studies:
  gp-ard:
    datasets: [boston, concrete, energy, wine, yacht]
    methods: gp-ard
    sigmas: inferred
    seeds: 20
