# Each class is dealt by Dirichlet shares.
name: dirichlet
