"""The `stapes` program. Results go to stdout; progress, review flags and errors go to stderr."""
