"""Public data sets, and the scenarios that split and corrupt them to rehearse a federation."""
