"""From records to pixels."""
