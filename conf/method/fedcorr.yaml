# Finds the noisy sites, and relabels their rows (Xu et al., CVPR 2022).
name: fedcorr
