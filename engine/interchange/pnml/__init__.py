"""PNML (ISO/IEC 15909-2) for place/transition nets: `document` parses, `reading` interprets, `building` makes a net."""
