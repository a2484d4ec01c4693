"""The papers' networks, sized by a preset."""
