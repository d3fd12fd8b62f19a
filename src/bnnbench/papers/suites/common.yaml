datasets:
  density-abalone: {suite: density, table: abalone, label: abalone}
  density-bike_sharing: {suite: density, table: bike_sharing, label: bike_sharing}
  density-california: {suite: density, table: california, label: california}
  density-cps88_wages: {suite: density, table: cps88_wages, label: cps88_wages}
  density-cpu_act: {suite: density, table: cpu_act, label: cpu_act}
  density-diamonds: {suite: density, table: diamonds, label: diamonds}
  density-grid_stability: {suite: density, table: grid_stability, label: grid_stability}
  density-health_insurance: {suite: density, table: health_insurance, label: health_insurance}
  density-house_8l: {suite: density, table: house_8l, label: house_8l}
  density-miami_housing: {suite: density, table: miami_housing, label: miami_housing}
  density-pol: {suite: density, table: pol, label: pol}
  density-puma8nh: {suite: density, table: puma8nh, label: puma8nh}
  density-space_ga: {suite: density, table: space_ga, label: space_ga}
  density-visualizing_soil: {suite: density, table: visualizing_soil, label: visualizing_soil}
  density-bike_sharing-5000: {suite: density, table: bike_sharing, rows: 5000, label: "bike_sharing, n = 5000"}
  density-cps88_wages-5000: {suite: density, table: cps88_wages, rows: 5000, label: "cps88_wages, n = 5000"}
  density-cpu_act-5000: {suite: density, table: cpu_act, rows: 5000, label: "cpu_act, n = 5000"}
  density-diamonds-5000: {suite: density, table: diamonds, rows: 5000, label: "diamonds, n = 5000"}
  density-grid_stability-5000: {suite: density, table: grid_stability, rows: 5000, label: "grid_stability, n = 5000"}
  density-health_insurance-5000: {suite: density, table: health_insurance, rows: 5000, label: "health_insurance, n = 5000"}
  density-miami_housing-5000: {suite: density, table: miami_housing, rows: 5000, label: "miami_housing, n = 5000"}
  density-pol-5000: {suite: density, table: pol, rows: 5000, label: "pol, n = 5000"}
  density-puma8nh-5000: {suite: density, table: puma8nh, rows: 5000, label: "puma8nh, n = 5000"}
  arena-airfoil: {suite: arena, table: airfoil, label: airfoil}
  arena-anneal: {suite: arena, table: anneal, label: anneal}
  arena-bank_churn: {suite: arena, table: bank_churn, label: bank_churn}
  arena-blood_transfusion: {suite: arena, table: blood_transfusion, label: blood_transfusion}
  arena-churn: {suite: arena, table: churn, label: churn}
  arena-coil2000: {suite: arena, table: coil2000, label: coil2000}
  arena-credit_g: {suite: arena, table: credit_g, label: credit_g}
  arena-diamonds: {suite: arena, table: diamonds, label: diamonds}
  arena-fiat500: {suite: arena, table: fiat500, label: fiat500}
  arena-fish_toxicity: {suite: arena, table: fish_toxicity, label: fish_toxicity}
  arena-fitness_club: {suite: arena, table: fitness_club, label: fitness_club}
  arena-houses_log: {suite: arena, table: houses_log, label: houses_log}
  arena-insurance: {suite: arena, table: insurance, label: insurance}
  arena-marketing_campaign: {suite: arena, table: marketing_campaign, label: marketing_campaign}
  arena-maternal_health: {suite: arena, table: maternal_health, label: maternal_health}
  arena-miami_housing: {suite: arena, table: miami_housing, label: miami_housing}
  arena-online_shoppers: {suite: arena, table: online_shoppers, label: online_shoppers}
  arena-pima_diabetes: {suite: arena, table: pima_diabetes, label: pima_diabetes}
  arena-qsar_biodeg: {suite: arena, table: qsar_biodeg, label: qsar_biodeg}
  arena-seismic_bumps: {suite: arena, table: seismic_bumps, label: seismic_bumps}
  arena-splice: {suite: arena, table: splice, label: splice}
  arena-website_phishing: {suite: arena, table: website_phishing, label: website_phishing}
  arena-wine_quality: {suite: arena, table: wine_quality, label: wine_quality}
