"""`explain`: a certificate as a proof to read. Start at `explanation`."""
