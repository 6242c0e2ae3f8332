# The shipped detector. docs/training.md says where each data set comes from, and how to render the simulated ones.
network: rd_ssd
start: imagenet
steps: 39400
batch: 16
crop: 256
optimizer: muon
learning_rate: 0.002
weight_decay: 0.1
rate_factors:
  color.trunk.0: 0.6
terms: >-
  Non-commercial, share-alike: trained on Laboro Tomato (CC BY-NC-SA 4.0). The rice and room photos state no terms.
data:
  - &laboro
    path: tomato-laboro/train.json
    credit: Laboro Tomato, Laboro.AI Inc., 2020 (real)
    share: 30
    zoom: [0.55, 1.2]
    maturity_by_hue: true
    invent_depth: true
  # The photos are close-ups. A Kinect sees fruit about this small.
  - <<: *laboro
    share: 24
    zoom: [0.26, 0.55]
  - path: tomato-greenhouse
    credit: Tomato Detection, andrewmvd, 2020 (real)
    share: 4
    zoom: [0.4, 1.0]
    classes: {tomato: [immature, semi_mature, mature]}
    invent_depth: true
  - path: tomato-plant-factory/data.yaml
    credit: Wu, Wang, Liu and Sun, 2023, doi:10.17632/8h3s6jkyff.1 (real)
    share: 3
    zoom: [0.4, 1.1]
    classes: {green: [immature], red: [semi_mature, mature]}
    invent_depth: true
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 30
    zoom: [0.8, 1.25]
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    share: 6.5
    zoom: [0.45, 1.0]
    empty: true
  - path: rice-panicles/train
    credit: Rice panicles, doi:10.1016/j.compag.2023.107754 (real)
    share: 1.7
    zoom: [0.3, 1.0]
    empty: true
  - path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 0.8
    empty: true
