"""Random effects: what each subject adds to the curves of the population."""
