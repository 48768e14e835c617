import sys
from pathlib import Path

# The modules of this folder import each other by name, as they do when run.py is a script.
sys.path.insert(0, str(Path(__file__).parent))
