"""Pictures of a function near its point. They are drawn in floating point, and prove nothing."""
