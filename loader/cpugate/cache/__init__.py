"""Facts about files, kept between processes."""
