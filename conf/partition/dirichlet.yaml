name: dirichlet
sites: 10
alpha: 0.5
