"""The learner: an ensemble of small MLPs, behind a shared network where observations need one."""
