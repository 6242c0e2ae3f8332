network: hrgan
start: scratch
steps: 3
batch: 2
crop: 64
perceptual_weight: 0
changes: {width: 2, generator_widths: [2], generator_blocks: 0, discriminator_width: 1}
data: [{path: frames, green_is_straw: false}]
