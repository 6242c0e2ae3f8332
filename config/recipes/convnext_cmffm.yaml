# The shipped segmenter. docs/models.md says where each data set comes from, and how to render the simulated ones.
network: convnext_cmffm
start: imagenet
steps: 30000
batch: 16
crop: 160
optimizer: muon
learning_rate: 0.0013
terms: >-
  Non-commercial, share-alike: Laboro Tomato (CC BY-NC-SA 4.0) is among the negatives. The rice, wheat and room photos
  state no terms.
data:
  - &panicles
    path: rice-panicles/train
    credit: Rice panicles, doi:10.1016/j.compag.2023.107754 (real)
    exclude: [DJI_0001_*]  # Most spikes of this photo have no label.
    share: 48
    ripened: 0.12
    zoom: [0.75, 1.15]
    classes: {other: [background, straw]}
    invent_depth: true
    from_above: true
  # The tiles are close-ups of a closed canopy. From a header, spikes are this small, and no ground shows between them.
  - <<: *panicles
    share: 4
    ripened: 1
    zoom: [0.08, 0.3]
    classes: {other: [straw]}
  - &wheat
    path: wheat/train
    credit: Global Wheat Full Semantic Segmentation, doi:10.1016/j.plaphe.2025.100084 (real)
    share: 9
    ripened: 0.15
    zoom: [0.7, 1.4]
    classes: {head: [spike], stem: [straw], leaf: [straw]}
    invent_depth: true
    from_above: true
  - &taught
    <<: *wheat
    path: wheat-taught
    credit: The same, and Wheat vegetation, Serouart, Madec et al., 2022, doi:10.34133/2022/9803570 (real, model-labelled)
    share: 18
    windrows: 0.05
    classes: {}
  # From so far away, the gaps in a canopy cannot be told from the straw.
  - <<: *taught
    share: 4
    ripened: 0.8
    windrows: 0.3
    zoom: [0.2, 0.5]
    classes: {background: [background, straw]}
  - &field
    path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 12
    ripened: 0.2
    windrows: 0.1
    zoom: [0.8, 1.2]
  # As from a higher camera, or a longer way ahead.
  - <<: *field
    share: 10
    ripened: 0.65
    windrows: 0.3
    zoom: [0.45, 0.8]
  # What is no rice is turned golden too, so that gold alone does not mean crop.
  - path: tomato-laboro/train.json
    credit: Laboro Tomato, Laboro.AI Inc., 2020 (real)
    share: 3.5
    ripened: 0.06
    zoom: [0.6, 1.4]
    empty: true
    invent_depth: true
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 1.5
    ripened: 0.06
    empty: true
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    share: 2
    ripened: 0.06
    empty: true
validation:
  - {path: rice-panicles/val, zoom: [1, 1], classes: {other: [background, straw]}}
  - {path: wheat/val, zoom: [1, 1], classes: {head: [spike], stem: [straw], leaf: [straw]}}
