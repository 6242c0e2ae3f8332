# The shipped highlight remover. docs/models.md says where each data set comes from.
network: hrgan
start: scratch
steps: 15000
batch: 8
crop: 128
optimizer: muon
learning_rate: 0.003
weight_decay: 0.05
detector: permissive
terms: >-
  Commercial use allowed, with credit to Wu, Wang, Liu and Sun, 2023 (CC BY 4.0).
data:
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 32
    zoom: [0.8, 1.5]
  # Close-ups have far larger highlights than a Kinect sees.
  - path: sim-tomato
    credit: rgbd_perception simulator, tomato rows (simulated)
    share: 12
    zoom: [1.5, 4]
  - path: tomato-greenhouse
    credit: Tomato Detection, andrewmvd, 2020 (real, with synthesized highlights)
    share: 26
    zoom: [0.5, 1.5]
  - path: tomato-plant-factory/data.yaml
    credit: Wu, Wang, Liu and Sun, 2023, doi:10.17632/8h3s6jkyff.1 (real, with synthesized highlights)
    share: 26
    zoom: [0.6, 2]
  # Pale grain is not a highlight.
  - path: sim-rice
    credit: rgbd_perception simulator, rice paddies (simulated)
    share: 4
