# The full budget adds the tables of 5,000 rows. No method has settings for one table alone.

studies:
  density-suite:
    - datasets: &density
        [density-abalone, density-bike_sharing, density-california, density-cps88_wages, density-cpu_act,
        density-diamonds, density-grid_stability, density-health_insurance, density-house_8l,
        density-miami_housing, density-pol, density-puma8nh, density-space_ga, density-visualizing_soil,
        density-bike_sharing-5000, density-cps88_wages-5000, density-cpu_act-5000,
        density-diamonds-5000, density-grid_stability-5000, density-health_insurance-5000,
        density-miami_housing-5000, density-pol-5000, density-puma8nh-5000]
      seeds: 5
      methods: [auto, boosting, mean]
    - {datasets: *density, seeds: 5, methods: gp-ard, sigmas: inferred, search_rows: 500}
    - {datasets: *density, seeds: 5, methods: laplace, architectures: 1x50, sigmas: inferred}
    - &deep
      datasets: *density
      seeds: 5
      methods: deep-ensemble
      architectures: 1x50
      training: {epochs: 40, batch_size: 16, learning_rate: 0.02, decay: true}
      evaluation: {draws: 100, curve_every: 20}

  # The published figures are of the first fold.
  arena:
    - datasets: &arena
        [arena-airfoil, arena-anneal, arena-bank_churn, arena-blood_transfusion, arena-churn, arena-coil2000,
        arena-credit_g, arena-diamonds, arena-fiat500, arena-fish_toxicity, arena-fitness_club,
        arena-houses_log, arena-insurance, arena-marketing_campaign, arena-maternal_health,
        arena-miami_housing, arena-online_shoppers, arena-pima_diabetes, arena-qsar_biodeg,
        arena-seismic_bumps, arena-splice, arena-website_phishing, arena-wine_quality]
      seeds: 1
      methods: [auto, boosting, mean]
    - {<<: *deep, datasets: *arena, seeds: 1}
