# The shipped segmenter. docs/training.md says where each data set comes from, and how to render the simulated ones.
network: convnext_cmffm
start: imagenet
steps: 8000
batch: 12
crop: 160
learning_rate: 0.002
rate_factors:
  color_stem: 0.25
  color_stages: 0.35
terms: >-
  Non-commercial, share-alike: Laboro Tomato (CC BY-NC-SA 4.0) is among the negatives. The rice and room photos state
  no terms.
data:
  - path: rice-panicles/train
    credit: Rice panicles, doi:10.1016/j.compag.2023.107754 (real)
    share: 62
    zoom: [0.65, 1.2]
    classes: {other: [background, straw]}
    green_is_straw: true
    invent_depth: true
  - path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 29
    zoom: [0.85, 2.0]
  - path: tomato-laboro/train.json
    credit: Laboro Tomato, Laboro.AI Inc., 2020 (real)
    share: 7
    zoom: [0.6, 1.4]
    empty: true
    invent_depth: true
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 5
    empty: true
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    share: 5
    empty: true
