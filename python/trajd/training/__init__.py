"""Training a QCNet on recorded drives."""
