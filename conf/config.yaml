# The default choices. A key's default is with its type, in common/settings.py or in a method's Options.
defaults:
  - method: fedlnl_plus
  - data: digits
  - model: mlp
  - noise: none
  - partition: iid
  - runtime: local
  - experiment: null
