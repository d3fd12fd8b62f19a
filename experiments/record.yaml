# `auto` alone against the published record, as docs/results/auto.md has it.
run: [uci-leaderboard]
studies:
  uci-leaderboard:
    - {datasets: [boston, concrete, energy, wine, yacht], seeds: 20, methods: auto}
    - {datasets: [kin8nm, naval, power], seeds: 5, methods: auto}
    - {datasets: protein, seeds: 2, methods: auto}
