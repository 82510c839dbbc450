"""Sheets: `tables` reads and writes them, `sending` makes jobs of them, `export` answers."""
