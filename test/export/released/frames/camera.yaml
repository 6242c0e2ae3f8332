image_width: 256
image_height: 144
camera_matrix:
  rows: 3
  cols: 3
  data: [144.18266666666665, 0.0, 127.5, 0.0, 144.18266666666665, 71.5, 0.0, 0.0,
    1.0]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.0, 0.0, 0.0, 0.0, 0.0]
