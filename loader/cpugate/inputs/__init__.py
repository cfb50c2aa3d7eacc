"""A folder, wheel, archive or image as one `Tree`."""
