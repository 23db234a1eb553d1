# Three blocks of 16, 32 and 64 channels, with batch norm.
name: cnn
