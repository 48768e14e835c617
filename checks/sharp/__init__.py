"""How much slack the paper's constants have: derivations, worst cases and a sharper theorem."""
