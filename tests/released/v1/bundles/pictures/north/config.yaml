format_version: 1
data:
  name: images
  classes:
  - blue
  - red
  label: null
  id: null
  group: null
  image_size: 8
  holdout: 0.1
  sites:
    north: null
