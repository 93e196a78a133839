"""Is a reduction right? Validate it on given instances, or hunt for one on which it fails."""
