"""Reads and checks what a profile gives its browser: logins, certificates and extensions.

Each reader returns the lines to show and the value to seal. No error quotes a secret.
"""
