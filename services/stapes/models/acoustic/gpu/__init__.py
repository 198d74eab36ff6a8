"""GPU backends, in bf16. Tests run the same code with the CPU as the device."""
