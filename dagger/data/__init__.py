"""The dataset on disk. `docs/runs.md` describes the format."""
