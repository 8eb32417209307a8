"""The least body that passes the gates, with strings for the kernel's tests to pull."""
