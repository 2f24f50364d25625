"""Takes nvcc's arguments, and compiles the same source with the C++ compiler against the emulator's header."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    separator = sys.argv.index("--")
    compiler, arguments = sys.argv[1:separator], sys.argv[separator + 1 :]
    shared = [each for each in arguments if not each.startswith(("-arch", "--prec", "-Xcompiler", "-std", "-O"))]
    own = ["-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-pthread", "-I", Path(__file__).parent, "-x", "c++"]
    sys.exit(subprocess.run([*compiler, *own, *shared], check=False).returncode)
