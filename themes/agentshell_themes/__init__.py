"""The built-in themes, as TOML files. Copy one into `themes/` beside your config to make your own."""
