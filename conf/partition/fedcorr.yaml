# A site holds each class by chance, and its holders share it by Dirichlet shares.
name: fedcorr
