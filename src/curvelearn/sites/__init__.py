"""One model for each of many sites, kept in one store."""
