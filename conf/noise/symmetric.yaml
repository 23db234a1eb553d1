# Any other class, so the rate is the share that really changes.
name: symmetric
