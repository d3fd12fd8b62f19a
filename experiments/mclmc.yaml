# Sampled networks on the thesis's dataset at its real size. docs/results/beyond-thesis.md has the results.
run: [mclmc]
studies:
  mclmc:
    - {datasets: multisin10-s05, methods: mclmc, architectures: 2x32, activation: [relu, silu],
       sigmas: inferred, seeds: 3}
    # Too large a network for the default budget, which its R-hat should show.
    - {datasets: multisin10-s05, methods: mclmc, architectures: 3x64, sigmas: inferred, seeds: 1,
       chains: 2}
