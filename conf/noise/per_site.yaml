# As in FedCorr, some sites are noisy, each at a rate of its own.
name: per_site
