name: known_transition
path: null  # a CSV file; without one, the matrix that the scenario used
