# @package _global_
# The paper's Figure 2: all methods at few large sites and at many small ones.
defaults:
  - table1

sweep:
  method: [fedavg, s_adaptation, volminnet, dividemix, rofl, fedlsr, fedcorr, fedlnl]
