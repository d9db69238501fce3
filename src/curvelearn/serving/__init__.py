"""A saved model, or a store of them, at work on new files."""
