"""From an Analysis to what people and programs read: text, JSON and HTML."""
