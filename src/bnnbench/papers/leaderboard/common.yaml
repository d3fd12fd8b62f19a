datasets:
  boston-gap: {uci: boston, gap: true}
  concrete-gap: {uci: concrete, gap: true}
  energy-gap: {uci: energy, gap: true}
  kin8nm-gap: {uci: kin8nm, gap: true}
  naval-gap: {uci: naval, gap: true}
  power-gap: {uci: power, gap: true}
  protein-gap: {uci: protein, gap: true}
  wine-gap: {uci: wine, gap: true}
  yacht-gap: {uci: yacht, gap: true}
