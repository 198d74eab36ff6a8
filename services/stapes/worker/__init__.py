"""The batch job service: claims jobs from the store and runs the pipeline on them."""
