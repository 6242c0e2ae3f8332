# The shipped highlight remover. docs/training.md says where each data set comes from.
network: hrgan
start: scratch
steps: 2500
batch: 8
crop: 64
learning_rate: 0.004
weight_decay: 0.01
terms: >-
  Non-commercial, share-alike: trained on Laboro Tomato (CC BY-NC-SA 4.0). The rice and room photos state no terms.
data:
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 48
  - path: tomato-laboro/train.json
    credit: Laboro Tomato, Laboro.AI Inc., 2020 (real, with synthesized highlights)
    share: 32
    zoom: [0.5, 1.2]
  - path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 6
  # Pale grain and white walls are not highlights.
  - path: rice-panicles/train
    credit: Rice panicles, doi:10.1016/j.compag.2023.107754 (real)
    share: 8
    empty: true
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    share: 6
    empty: true
