"""Teaching in real time: a person, or a scripted stand-in, at the wheel of one env."""
