# Cross-entropy on the given labels (McMahan et al., AISTATS 2017).
name: fedavg
