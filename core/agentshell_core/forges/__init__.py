"""This package pushes branches, and reaches pull requests and issues through the user's own `gh` or `glab`.

We hold no forge's token. Whatever a forge answers is other people's text.
"""
