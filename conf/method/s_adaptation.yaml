# A matrix that starts from a warmed-up model's confusions (Goldberger and Ben-Reuven, ICLR 2017).
name: s_adaptation
