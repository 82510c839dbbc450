"""The commands that send jobs and follow them."""
