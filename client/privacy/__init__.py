"""What a site does before anything leaves it: its policy, its ledger, noise and masks."""
