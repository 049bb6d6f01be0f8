"""Networks, their cards, and the store that holds both."""
