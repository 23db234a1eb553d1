name: per_site
rho: 0.6
tau: 0.5
rate: null  # for every noisy site, in place of a draw
rates: null
pattern: redraw
