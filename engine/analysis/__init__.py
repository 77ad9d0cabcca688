"""The model checker. It explores the very net that runs, and knows three ways to do so:

plain        places that only count, with markings packed into one integer
exact        coloured markings, through the kernel's own enabling and firing
structural   tokens reduced to their variant, with guards, bodies and drivers free to do anything
"""

from typing import Literal

Mode = Literal["auto", "exact", "structural"]
