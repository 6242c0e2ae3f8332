# The compact segmenter on rooms, to measure what the CMFFM adds.
network: convnext_cmffm
start: imagenet
steps: 2000
batch: 6
crop: 224
optimizer: muon
learning_rate: 0.002
rate_factors:
  color_stem: 0.4
  color_stages: 0.6
changes:
  output_stride: 4
  classes: [
    wall, floor, cabinet, bed, chair, sofa, table, door, window, bookshelf, picture, counter, blinds, desk,
    shelves, curtain, dresser, pillow, mirror, floor mat, clothes, ceiling, books, refridgerator, television,
    paper, towel, shower curtain, box, whiteboard, person, night stand, toilet, sink, lamp, bathtub, bag,
    otherstructure, otherfurniture
  ]
data:
  - path: nyudv2/train
    credit: NYU Depth V2, Silberman, Hoiem, Kohli and Fergus, 2012 (real)
    zoom: [0.9, 1.3]
