name: open_set
rate: 0.4
held_out_classes: auto
