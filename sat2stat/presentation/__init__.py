"""Functions, results and proofs for people: as text, LaTeX or pictures. No verdict rests on it."""
