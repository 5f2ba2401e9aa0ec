"""Whatever a user passes as `expert` becomes one `Expert`."""
