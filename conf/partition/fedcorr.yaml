name: fedcorr
sites: 10
p: 0.7
alpha: 10.0
