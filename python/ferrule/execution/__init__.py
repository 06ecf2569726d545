"""A compiled model, and the executors that run its artifact on a device."""
