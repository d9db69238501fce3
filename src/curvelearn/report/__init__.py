"""The one-file HTML report. Its charts are inline SVG, since importing Matplotlib can take longer than a fit."""
