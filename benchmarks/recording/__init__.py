"""What recording costs, beside the floor and EZTrace. docs/performance-recording.md gives the method."""
