# Each row has a rate of its own, and a random projection of its input picks the wrong label (Xia et al., NeurIPS 2020).
name: instance
