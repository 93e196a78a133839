"""Functions and proofs written out for people, as text or LaTeX. No verdict rests on it."""
