"""One reader for each layout. All give a `Listing` of records, and none decodes an image."""
