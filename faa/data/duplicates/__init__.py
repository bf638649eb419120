"""Near-duplicates: finding them, keeping them together, and telling the same photo from the same product."""
