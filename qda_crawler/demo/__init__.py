"""A made-up statistics portal that runs on localhost, and the script that `make demo` runs."""
