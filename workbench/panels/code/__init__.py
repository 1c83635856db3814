"""Source, PTX and SASS as the panes of a payload."""
