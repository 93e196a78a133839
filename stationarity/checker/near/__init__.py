"""The checker of what `certify` claims: a point of small slope is near, or a better one is far."""
