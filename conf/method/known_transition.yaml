# Training through a matrix that is known (Patrini et al., CVPR 2017).
name: known_transition
