# The last classes leave the task. Their inputs replace a share of the others', which keep their labels.
name: open_set
