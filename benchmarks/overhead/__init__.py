"""Added CPU time per call, beside two other instrumentations of the anthropic SDK. Run it with `make bench`."""
