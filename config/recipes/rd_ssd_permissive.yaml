# The detector for commercial use: only the simulator, and photos in the public domain or under CC BY.
network: rd_ssd
start: imagenet
steps: 11000
batch: 14
crop: 256
optimizer: muon
learning_rate: 0.001
rate_factors:
  # With few real photos, the pretrained layers carry over to other farms best if they change little.
  color.trunk.0.0.0: 0
  color.trunk.0.0.1: 0
  color.trunk.0.0.2: 0
  color.trunk.0: 0.35
terms: >-
  Commercial use allowed, with credit to Wu, Wang, Liu and Sun, 2023 (CC BY 4.0).
data:
  - path: tomato-greenhouse
    credit: Tomato Detection, andrewmvd, 2020 (real)
    share: 32
    zoom: [0.3, 2.0]
    classes: {tomato: [immature, semi_mature, mature]}
    maturity_by_hue: only
    invent_depth: true
  - path: tomato-plant-factory/data.yaml
    credit: Wu, Wang, Liu and Sun, 2023, doi:10.17632/8h3s6jkyff.1 (real)
    share: 20
    zoom: [0.25, 2.4]
    classes: {green: [immature], red: [semi_mature, mature]}
    tinted: true
    invent_depth: true
  - &simulated
    path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 22
    zoom: [0.85, 1.6]
  - <<: *simulated
    path: sim-round
    share: 6
  - <<: *simulated
    path: sim-wrist
    share: 13
    zoom: [0.6, 1.3]
  - path: not-fruit/hands
    credit: American Sign Language Letters, David Lee (real)
    exclude: ["[S-Z]*"]  # Those letters are for scoring.
    share: 7
    zoom: [0.3, 1.25]
    empty: true
    invent_depth: true
