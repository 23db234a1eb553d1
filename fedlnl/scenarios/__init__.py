"""Rehearsals: split one data set into sites, corrupt its labels, and score the result against the truth."""
