# The shipped detector. docs/models.md says where each data set comes from, and how to render the simulated ones.
network: rd_ssd
start: imagenet
steps: 55000
batch: 14
crop: 256
optimizer: muon
learning_rate: 0.0014
weight_decay: 0.1
rate_factors:
  color.trunk.0: 0.7
terms: >-
  Non-commercial, share-alike: trained on Laboro Tomato and tomatOD (both CC BY-NC-SA 4.0). The rice and room photos
  state no terms.
data:
  - &laboro
    path: tomato-laboro/train.json
    credit: Laboro Tomato, Laboro.AI Inc., 2020 (real)
    stems: laboro_stems_train.csv  # Model-labelled.
    share: 23
    zoom: [0.55, 1.2]
    maturity_by_hue: true
    invent_depth: true
  # The photos are close-ups. A Kinect sees fruit about this small.
  - <<: *laboro
    share: 19
    zoom: [0.24, 0.55]
  - path: tomato-tomatod/data.yaml
    credit: tomatOD, up2metric (real)
    share: 17
    zoom: [0.85, 1.5]
    classes: {unripe: [immature], semi-ripe: [semi_mature], fully-ripe: [mature]}
    maturity_by_hue: only
    invent_depth: true
  - path: tomato-greenhouse
    credit: Tomato Detection, andrewmvd, 2020 (real)
    share: 3
    zoom: [0.4, 1.0]
    classes: {tomato: [immature, semi_mature, mature]}
    maturity_by_hue: true
    invent_depth: true
  - path: tomato-plant-factory/data.yaml
    credit: Wu, Wang, Liu and Sun, 2023, doi:10.17632/8h3s6jkyff.1 (real)
    share: 3
    zoom: [0.25, 1.1]
    classes: {green: [immature], red: [semi_mature, mature]}
    tinted: true
    invent_depth: true
  - &simulated
    path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 12
    zoom: [0.9, 1.3]
  - <<: *simulated
    path: sim-round
    share: 4
  - <<: *simulated
    path: sim-wrist
    share: 7
    zoom: [0.7, 1.3]
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    share: 5
    zoom: [0.45, 1.0]
    empty: true
  - path: not-fruit/hands
    credit: American Sign Language Letters, David Lee (real)
    exclude: ["[S-Z]*"]  # Those letters are for scoring.
    share: 7
    zoom: [0.3, 1.25]
    empty: true
    invent_depth: true
  - path: rice-panicles/train
    credit: Rice panicles, doi:10.1016/j.compag.2023.107754 (real)
    exclude: ["*[1-9].*"]  # A tenth of the tiles is enough.
    share: 3
    zoom: [0.3, 1.0]
    empty: true
validation:
  - {path: tomato-laboro/val.json, zoom: [0.3, 1.1]}
  - path: tomato-tomatod/data.yaml
    split: val
    classes: {unripe: [immature], semi-ripe: [semi_mature], fully-ripe: [mature]}
