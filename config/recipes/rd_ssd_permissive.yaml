# The detector for commercial use: only the simulator, and photos under CC0 and CC BY.
network: rd_ssd
start: imagenet
steps: 7500
batch: 16
crop: 256
optimizer: muon
learning_rate: 0.001
rate_factors:
  # With few real photos, the pretrained layers carry over to other farms best if they change little.
  color.trunk.0.0.0: 0
  color.trunk.0.0.1: 0
  color.trunk.0.0.2: 0
  color.trunk.0: 0.25
terms: >-
  Commercial use allowed, with credit to Wu, Wang, Liu and Sun, 2023 (CC BY 4.0).
data:
  - path: tomato-greenhouse
    credit: Tomato Detection, andrewmvd, 2020 (real)
    share: 30
    zoom: [0.45, 2.2]
    classes: {tomato: [immature, semi_mature, mature]}
    invent_depth: true
  - path: tomato-plant-factory/data.yaml
    credit: Wu, Wang, Liu and Sun, 2023, doi:10.17632/8h3s6jkyff.1 (real)
    share: 34
    zoom: [0.5, 2.6]
    classes: {green: [immature], red: [semi_mature, mature]}
    invent_depth: true
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 34
    zoom: [0.8, 3]
  - path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 2
    zoom: [0.8, 3]
    empty: true
