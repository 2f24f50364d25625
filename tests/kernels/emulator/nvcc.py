"""Takes nvcc's arguments, and compiles the same source with the C++ compiler against the emulator's headers."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    separator = sys.argv.index("--")
    compiler, arguments = sys.argv[1:separator], sys.argv[separator + 1 :]
    shared = [each for each in arguments if not each.startswith(("-arch", "--", "-Xcompiler", "-std", "-O"))]
    own = ["-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-pthread", "-fno-strict-aliasing"]
    own += ["-U_FORTIFY_SOURCE"]  # which forbids a jump to another stack
    headers = ["-I", Path(__file__).parent, "-include", "instructions.h", "-include", "streams.h"]
    sys.exit(subprocess.run([*compiler, *own, *headers, "-x", "c++", *shared], check=False).returncode)
