# One site for each value of `data.group`. With `partition.sites`, whole groups are dealt to that many.
name: group
