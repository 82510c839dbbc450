"""Starting, watching and stopping Chromium on a profile's folder. It knows no store."""
