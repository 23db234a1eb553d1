# FedAvg with a pull towards the global weights (Li et al., MLSys 2020).
name: fedprox
