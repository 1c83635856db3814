"""Ways to show a payload: live through a widget, as script-free HTML, as text, and as a page.

The script that draws live and saved panels is built from `extensions/src/view` into `assets/`.
"""
