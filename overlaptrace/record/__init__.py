"""Starting a job under the recorder. This code runs inside ranks, so it imports nothing heavy."""
