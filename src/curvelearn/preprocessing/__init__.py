"""From the rows that a user passes to the standardised arrays and folds that a model trains on."""
