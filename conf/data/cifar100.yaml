name: cifar100
path: null  # downloaded once if not given
rows: null
validation_rows: auto
given: null
group: null
human_labels: null
