"""The driving simulator. Importing it registers `Drive-v0`."""

import gymnasium

gymnasium.register(
    "Drive-v0", entry_point="dagger_envs.env:DriveEnv", vector_entry_point="dagger_envs.env:DriveVectorEnv"
)
