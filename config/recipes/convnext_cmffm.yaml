# The shipped segmenter. docs/training.md says where each data set comes from, and how to render the simulated ones.
network: convnext_cmffm
start: imagenet
steps: 28500
batch: 9
crop: 224
optimizer: muon
learning_rate: 0.002
rate_factors:
  color_stem: 0.4
  color_stages: 0.6
terms: >-
  Non-commercial, share-alike: Laboro Tomato (CC BY-NC-SA 4.0) is among the negatives. The rice and room photos state
  no terms.
data:
  - &panicles
    path: rice-panicles/train
    credit: Rice panicles, doi:10.1016/j.compag.2023.107754 (real)
    exclude: [DJI_0001_*]  # Most spikes of this photo have no label.
    share: 50
    zoom: [0.75, 1.15]
    classes: {other: [background, straw]}
    green_is_straw: true
    invent_depth: true
    from_above: true
  # The tiles are close-ups. A harvester's camera sees spikes about this small.
  - <<: *panicles
    share: 5
    zoom: [0.2, 0.6]
  - path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 35
    zoom: [0.85, 1.3]
  - path: tomato-laboro/train.json
    credit: Laboro Tomato, Laboro.AI Inc., 2020 (real)
    share: 4
    zoom: [0.6, 1.4]
    empty: true
    invent_depth: true
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 2
    empty: true
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    share: 4
    empty: true
