"""Load tests that always end, and that check what comes back."""
