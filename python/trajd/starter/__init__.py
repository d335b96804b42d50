"""The recipe that trains the starter model, a small QCNet, on simulated traffic."""
