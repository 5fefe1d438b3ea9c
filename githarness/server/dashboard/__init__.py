"""The dashboard. Its pages load nothing from elsewhere, and show every value as text."""
