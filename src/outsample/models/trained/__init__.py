"""Networks that `train` made: giving one a head, saving it, and opening its run folder."""
