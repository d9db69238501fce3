"""Cross-validate several models on the same splits, and test their differences."""
