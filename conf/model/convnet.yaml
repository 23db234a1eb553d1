# Two convolutions and 128 dense units, with dropout.
name: convnet
