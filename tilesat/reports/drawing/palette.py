"""The colours of the pictures and of the page."""

INK = "#1b2433"
MUTED = "#5b6779"
RULE = "#cfd6e0"
IDLE = "#e9edf3"
PANEL = "#f5f7fa"
WHITE = "#ffffff"

BLUE = "#2b66c4"
SKY = "#8fb8ea"
PALE_BLUE = "#dbe8f9"
TEAL = "#12857c"
PALE_TEAL = "#cdebe6"
ORANGE = "#d9690f"
VIOLET = "#7c56c2"
RED = "#c7384a"
SLATE = "#8793a6"

# For series that only need to differ. White text can be read on each.
SERIES = (BLUE, ORANGE, TEAL, VIOLET, RED, "#6b8420", "#b8479a", "#8a6238")
