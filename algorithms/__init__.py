"""The Processing provider and its algorithms: parameters in, a job out, results to sinks."""
