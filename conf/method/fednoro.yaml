# Finds the noisy sites by their losses, and trusts them less (Wu et al., 2023).
name: fednoro
