name: group
sites: null  # one for each group
