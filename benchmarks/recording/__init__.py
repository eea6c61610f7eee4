"""What recording costs, beside the floor and EZTrace. docs/performance.md gives the method."""
