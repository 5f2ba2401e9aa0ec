"""The boundary: whatever env a user brings becomes one `Envs`, and nothing further in knows its kind."""
