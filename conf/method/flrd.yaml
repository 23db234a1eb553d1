# Each site learns which of its rows to train on (Nagalapatti et al., AAAI 2022).
name: flrd
