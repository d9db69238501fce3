"""The parts that the networks share: how they are laid out for a data set, trained and averaged."""
